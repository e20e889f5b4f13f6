"""Mend the cached lists that an edit of the catalogue, or the passing of time, has made wrong."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import compress

from stream_rec.engine.query import MAX_DEPTH, Query
from stream_rec.live.edits import CUT
from stream_rec.live.follower import Follower
from stream_rec.live.pacing import Every
from stream_rec.live.reranking import rank_again
from stream_rec.schema.list_ids import relisted
from stream_rec.schema.lists import CachedList
from stream_rec.store import Store

_SETTLE_SECONDS = 1  # for every worker to hear of a change, so that none undoes the sweep behind it
_DUE_AT_ONCE = 500
_PRESSED_SECONDS = 60  # for so long on end may laps come before all other upkeep, and then for half the time
_NOTE = "swept-to"


class Sweeper:
    """For the one rank worker that does the upkeep. `write_seeded` rewrites the lists of a few items.

    A lap reads every list, and judges each by all the edits known by then. So an edit that comes during a lap
    is not kept waiting: the rest of this lap takes it in, and the next one the lists that were passed.
    """

    def __init__(self, store: Store, follower: Follower, write_seeded: Callable[[list[str]], None]) -> None:
        self._store, self._follower, self._write_seeded = store, follower, write_seeded
        self._steps: Iterator[bool] | None = None
        self._planned: tuple[float, Iterator[bool]] | None = None  # the next lap, and when it may start
        self._noted: list = [0, ""]  # the mark up to which all lists are mended, and `blocks` then
        self._due_check, self._note_check = Every(0.2), Every(1)
        self._repaid_at = 0.0  # when the rest will have had as much time as the laps

    @property
    def is_pressed(self) -> bool:
        """Whether the lap under way has a hidden item to take out."""
        under_way = self._steps is not None and self._repaid_at < time.monotonic() + _PRESSED_SECONDS
        return under_way and self._follower.blocks != self._noted[1]

    def work(self) -> bool:
        """Do a few milliseconds of it. Returns whether there is more."""
        if self._due_check.due() and (keys := self._store.lists.take_due(time.time(), _DUE_AT_ONCE)):
            self._due_check = Every(0.2)  # there may be more
            for _ in self._mend(keys, lambda name, seed, cached: True):
                pass
            return True
        # A lap that an outage ends has recorded nothing, and so starts again.
        steps, self._steps = self._steps or self._begin(), None
        began = time.monotonic()
        if steps and next(steps, False):
            self._steps = steps
            self._repaid_at = max(self._repaid_at, began) + 2 * (time.monotonic() - began)
        return self._steps is not None

    def _begin(self) -> Iterator[bool] | None:
        follower, edits = self._follower, self._follower.edits
        if self._planned:
            starts_at, lap = self._planned
            if time.monotonic() < starts_at:
                return None
            self._planned = None
            return lap
        if checking := self._note_check.due():  # another worker may have led meanwhile
            self._noted = self._store.note(_NOTE) or [0, ""]
        swept, blocks = self._noted
        # What changed before this worker's state was loaded, or before Redis went back, is not known.
        if not edits.start <= swept <= edits.mark and (edits.has_rules or blocks != follower.blocks):
            since = 0 if swept > edits.mark else swept
        elif edits.sweep_mark > swept:
            since = max(swept, edits.start)
        else:
            if checking and swept != edits.mark:
                self._note(edits.mark, follower.blocks)
            return None
        self._planned = time.monotonic() + _SETTLE_SECONDS, self._lap(since, edits.mark, follower.blocks)
        return None

    def _lap(self, since: int, mark: int, blocks: str) -> Iterator[bool]:
        def is_affected(name: str, seed: str | None, cached: CachedList) -> bool:
            return self._follower.edits.affects(name, cached, seed, MAX_DEPTH, since)

        for keys in self._store.lists.scan():
            yield from self._mend(keys, is_affected)
        self._note(mark, blocks)

    def _note(self, mark: int, blocks: str) -> None:
        self._store.set_note(_NOTE, [mark, blocks])
        self._noted = [mark, blocks]

    def _mend(
        self, keys: list[str], is_affected: Callable[[str, str | None, CachedList], bool]
    ) -> Iterator[bool]:
        """Have the affected lists ranked again. That takes a while, so first take out what none may see."""
        store, follower, now = self._store, self._follower, time.time()
        groups: dict[tuple[str, str], dict[str, CachedList]] = defaultdict(dict)
        for key, cached in zip(keys, store.lists.read(keys), strict=True):
            name, owner = store.keys.read_list_key(key)
            feed = follower.feeds.shared.get(name)
            if cached and feed and owner and is_affected(name, owner if feed.seeded else None, cached):
                groups[name, cached.list_id.partition(".")[0]][key] = cached
        for (name, variant), lists in groups.items():
            feed = follower.feeds.get(name, variant).for_anyone
            items = list(set().union(*[cached.items for cached in lists.values()]))
            barred = set(items).difference(
                compress(items, follower.engine.allowed(items, Query(), now, feed))
            )
            store.lists.amend([(key, one.v, one) for key, one in lists.items() if _cut(one, barred)])
        affected = [key for lists in groups.values() for key in lists]
        yield from rank_again(store, follower.feeds, affected, self._write_seeded)


def _cut(cached: CachedList, barred: set[str]) -> bool:
    """Take these items out of the list. Returns whether it had any."""
    if not (found := barred.intersection(cached.items)):
        return False
    for item_id in found:
        at = cached.items.index(item_id)
        del cached.items[at], cached.scores[at]
        if cached.progress:
            del cached.progress[at]
    cached.list_id, cached.catalogue = relisted(cached.list_id, cached.items), CUT
    return True
