"""Which cached lists the recent edits of the catalogue can affect. HTTP and the sweep both ask here.

A mark is a position in the catalogue's journal, as a number. A list holds the mark that it was ranked at.
"""

import time
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from stream_rec.conditions import tree
from stream_rec.conditions.reading import Scope, holds
from stream_rec.conditions.values import value_of
from stream_rec.engine.feeds.feed import Feed, Feeds
from stream_rec.engine.feeds.making import STRONG_BOOST
from stream_rec.ids import item_key
from stream_rec.schema.items import Item
from stream_rec.schema.lists import CachedList
from stream_rec.schema.shown import is_shown

REMEMBERED = 200_000  # entries of each table. Lists from before the oldest count as affected
BULK = 2000  # edits at once, from which all lists count as affected without a look at each edit
CUT = -1  # the mark of a list from which items were taken, and which is still to be ranked again
_SPANS = 32
_BLANK = Item("")
_SECOND = 1_000_000  # in marks

Change = tuple[Item | None, Item | None]  # an item's entry before and after, of which one may be None


def mark_of(journal_id: str) -> int:
    millis, _, sequence = journal_id.partition("-")
    return int(millis) * 1000 + min(int(sequence), 999)


class _Watch:
    """What one feed's lists depend on, in any variant, and when that last changed for each item."""

    def __init__(self, versions: Sequence[Feed], start: int) -> None:
        self.digest = versions[0].digest
        self.has_rules = any(
            one.conditions or one.pins or one.caps or one.source == "newest" for one in versions
        )
        self._filters = [one.for_anyone.filters for one in versions]
        self._pinned = {pin.item_id for one in versions for pin in one.pins}
        self._wishes = {when for one in versions for when, _ in one.quotas}
        self._wishes |= {when for one in versions for when, factor in one.boosts if factor >= STRONG_BOOST}
        terms = {term for one in versions for condition in one.conditions for term in condition.terms}
        # A term that is the same for everyone and at all times is judged. For any other, its values count.
        self._judged = [term for term in terms if not (term.inputs or term.clocks)]
        self._names = {name for term in terms.difference(self._judged) for name in term.names(tree.CANDIDATE)}
        self._names |= {cap.by for one in versions for cap in one.caps}
        self._names |= {"published_at" for one in versions if one.source == "newest"}
        self._seed_names = {name for term in terms for name in term.names(tree.SEED)}

        self.changed: dict[str, int] = {}
        # Those that still qualify, by their ids and also by the hashes of `Listing.missed`.
        self.risen: dict[str | int, int] = {}
        self.last_risen = 0
        self.spans = [(0, start)]  # every list with a mark from the first up to the second is affected

    def note(self, old: Item | None, new: Item | None, mark: int, scope: Scope) -> bool:
        """Returns whether a cached value may now break a rule, or lack an item for want of a sweep."""
        before, after = self._standing(old, scope), self._standing(new, scope)
        if before == after and (before is None or _content(old) == _content(new)):
            return False
        item_id = (new or old or _BLANK).item_id
        away_since = self.changed.get(item_id, 0)
        _remember(self.changed, item_id, mark)
        if new and after:
            self.last_risen = mark
            _remember(self.risen, item_id, mark)
            _remember(self.risen, item_key(item_id) & 0xFFFFFFFF, mark)
            if item_id in self._pinned or (
                before != after and self._meets_a_new_wish(old, new, before, scope)
            ):
                self.add_span(0, mark)
            elif old and not is_shown(old, scope.now) and is_shown(new, time.time()):
                self.add_span(away_since and away_since - _SECOND, mark)
        for table in (self.changed, self.risen):
            if dropped := _forget_oldest(table):
                self.add_span(0, dropped)
        return before != after and (self.has_rules or _is_timed_anew(old, new))

    def reads_of_a_seed(self, old: Item | None, new: Item | None) -> bool:
        """Whether the edit changes what `item.` stands for, in the lists whose seed is this item."""
        return any(
            value_of(old or _BLANK, name) != value_of(new or _BLANK, name) for name in self._seed_names
        )

    def add_span(self, since: int, until: int) -> None:
        self.spans = [span for span in self.spans if span[0] < since or span[1] > until] + [(since, until)]
        if len(self.spans) > _SPANS:
            self.spans[:2] = [
                (min(self.spans[0][0], self.spans[1][0]), max(self.spans[0][1], self.spans[1][1]))
            ]

    def _standing(self, entry: Item | None, scope: Scope) -> tuple[Any, ...] | None:
        """All that the rules make of an entry, or None if it can be in none of the feed's lists."""
        if entry and (entry.hidden or entry.deleted):
            return None
        if not any(all(holds(condition, entry, scope) for condition in own) for own in self._filters):
            return None
        judged = [holds(term, entry, scope) for term in self._judged]
        return (
            entry is None,
            _timing(entry),
            judged,
            [entry and value_of(entry, name) for name in self._names],
        )

    def _meets_a_new_wish(self, old: Item | None, new: Item, before: tuple | None, scope: Scope) -> bool:
        """A quota or a strong boost brings an item from anywhere in the catalogue."""
        return any(
            when.inputs or (holds(when, new, scope) and not (before and holds(when, old, scope)))
            for when in self._wishes
        )


class Edits:
    """Knows nothing from before `start`, or from before a feed's settings last changed."""

    def __init__(self, feeds: Feeds, start: int) -> None:
        self.start = self.mark = start
        self.sweep_mark = 0  # of the last edit that calls for a sweep
        self._edited: dict[str, int] = {}  # for seed items, any change of which counts
        self._watches: dict[str, _Watch] = {}
        self.use(feeds)

    @property
    def has_rules(self) -> bool:
        return any(watch.has_rules for watch in self._watches.values())

    def use(self, feeds: Feeds) -> None:
        old, self._watches = self._watches, {}
        for name, feed in feeds.shared.items():
            if feed.cached:
                kept = name in old and old[name].digest == feed.digest
                versions = [feeds.get(name, variant) for variant in feeds.variants]
                self._watches[name] = old[name] if kept else _Watch(versions, self.mark)

    def note(self, changes: Iterable[Change], mark: int) -> None:
        """No list with this mark or a later one was ranked from the entries as they were."""
        changes = [(old, new) for old, new in changes if old != new]
        scope, due, self.mark = Scope(time.time() // 1), False, max(mark, self.mark)
        if len(changes) >= BULK:
            self._affect_all(mark)
            due = self.has_rules or any(_is_timed_anew(old, new) for old, new in changes)
            changes = []
        for old, new in changes:
            _remember(self._edited, (new or old or _BLANK).item_id, mark)
            for watch in self._watches.values():
                due |= watch.note(old, new, mark, scope) or watch.reads_of_a_seed(old, new)
        if dropped := _forget_oldest(self._edited):
            self._affect_all(dropped)
        if due:
            self.sweep_mark = mark

    def affects(self, feed: str, cached: CachedList, seed: str | None, depth: int, checked: int = 0) -> bool:
        """Whether the first `depth` places could now differ, by the edits after the mark `checked`."""
        mark, watch = max(cached.catalogue, checked), self._watches.get(feed)
        if watch is None or cached.catalogue == CUT:
            return True
        if mark >= self.mark:
            return False
        if any(mark < until and since <= cached.catalogue for since, until in watch.spans):
            return True
        if self._edited.get(seed or cached.seed or "", 0) > mark:
            return True
        if any(watch.changed[item_id] > mark for item_id in watch.changed.keys() & cached.items[:depth]):
            return True
        if watch.last_risen <= mark or cached.missed is None:
            return watch.last_risen > mark
        near = [*cached.items[depth:], *memoryview(cached.missed).cast("I")]
        return any(watch.risen[one] > mark for one in watch.risen.keys() & near)

    def _affect_all(self, mark: int) -> None:
        for watch in self._watches.values():
            watch.add_span(0, mark)


def _is_timed_anew(old: Item | None, new: Item | None) -> bool:
    """A purged entry counts, since the item may have been deleted just before."""
    return new is None or _timing(old) != _timing(new)


def _timing(entry: Item | None) -> tuple[Any, ...]:
    """All that decides when, from now on, an item may be shown to anyone."""
    entry = entry or _BLANK
    coming = entry.published_at if (entry.published_at or 0) > time.time() else None
    return entry.hidden, entry.deleted, coming, entry.expires_at


def _content(entry: Item | None) -> tuple[Any, ...] | None:
    return (entry.title, entry.description, entry.tags, entry.features, entry.embedding) if entry else None


def _remember(table: dict[Any, int], key: Any, mark: int) -> None:
    table.pop(key, None)
    table[key] = mark


def _forget_oldest(table: dict[Any, int]) -> int:
    """Past the limit, drop the older half. Returns the latest mark that was dropped, or 0."""
    if len(table) <= REMEMBERED:
        return 0
    return max([table.pop(key) for key in list(islice(table, REMEMBERED // 2))])
