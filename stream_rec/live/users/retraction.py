"""Retraction across all users: store the rule, which ingest then applies, and clear each shard."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from stream_rec.ids import item_key
from stream_rec.live.writing.editor import Editor, Opened
from stream_rec.schema.changes import Retract
from stream_rec.schema.windows import Rule
from stream_rec.settings.events import kind_of
from stream_rec.signals.facts import dated_after, joined, refused_by
from stream_rec.signals.merge import Merged, remove
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable
from stream_rec.store import Store

OnSearched = Callable[[int], None]  # is given the number of profiles searched so far


def millis_at(seconds: float) -> int:
    """The millisecond in which an event with this time is stored."""
    return round(seconds * 1e6) // 1000


def rule_of(change: Retract) -> Rule:
    """It never reaches past the moment of the retraction, so later events are taken as usual."""
    return Rule(
        millis_at(change.at),
        millis_at(change.since or 0),
        millis_at(min(change.at, change.until or change.at)),
        None if change.item is None else item_key(change.item),
        None if change.event is None else kind_of(change.event),
        change.ahead,
    )


class Retractor:
    def __init__(self, store: Store, table: SignalTable) -> None:
        self._store, self._table = store, table
        self._editor = Editor(store)

    def count(self, rule: Rule, user: str | None, on_progress: OnSearched) -> int:
        """The stored events that the rule covers, of one stored id or of all."""
        if user:
            profile = Profiles.unpack_whole([self._store.shards.user(user)[0]])
            return int(refused_by([rule], profile.records).sum())
        pages = self._scan(rule, list(range(len(self._store.shards))), on_progress)
        return sum(sum(covered.values()) for _, covered in pages)

    def retract(self, rule: Rule, on_progress: OnSearched) -> tuple[int, tuple[int, ...]]:
        """Returns the number of events removed, and the fingerprints of those that were dated later.

        Shards that an earlier run of the same rule has cleared are skipped.
        """
        store, keys = self._store, self._store.shards.keys
        stored = store.retractions.find(rule)
        rule = replace(rule, ahead=joined(stored.ahead if stored else (), rule.ahead))
        shards = [shard for shard in range(len(keys)) if not store.retractions.is_done(rule, keys[shard])]
        if shards or rule != stored:
            store.retractions.put(rule, keys)
        removed, ahead = 0, rule.ahead
        for cleared, covered in self._scan(rule, shards, on_progress):
            if covered:
                count, later = self._clear(rule, list(covered))
                removed, ahead = removed + count, joined(ahead, later)
            if cleared is not None:
                store.retractions.set_done(rule, keys[cleared])
        if ahead != rule.ahead:
            store.retractions.put(replace(rule, ahead=ahead), keys)
        return removed, ahead

    def _scan(
        self, rule: Rule, shards: list[int], on_progress: OnSearched
    ) -> Iterator[tuple[int | None, dict[str, int]]]:
        """For each page, None and the covered events by user. After a shard's last page, that shard."""
        done = 0
        for shard in shards:
            for page in self._store.shards.scan(shard):
                profiles, users = Profiles.unpack_whole(list(page.values())), list(page)
                owners, counts = np.unique(
                    profiles.owners[refused_by([rule], profiles.records)], return_counts=True
                )
                yield (
                    None,
                    {users[owner]: n for owner, n in zip(owners.tolist(), counts.tolist(), strict=True)},
                )
                done += len(page)
                on_progress(done)
            yield shard, {}

    def _clear(self, rule: Rule, users: list[str]) -> tuple[int, tuple[int, ...]]:
        """The users are of one shard, so the last try is the one that was committed."""
        taken = []

        def change(opened: Opened) -> Merged:
            unwanted, opened.removing = refused_by([rule], opened.profiles.records), True
            taken.append(opened.profiles.records[unwanted])
            return remove(opened.profiles, unwanted, self._table)

        self._editor.edit(users, change, urgent=False)
        return len(taken[-1]), dated_after(rule.until, taken[-1])
