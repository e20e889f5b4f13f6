"""What must be the same after a disturbed run as after an undisturbed one."""

import time
from dataclasses import dataclass

import numpy as np

from stream_rec.engine.state.pairs import BEGIN, LENGTH, MAX_WIDTH
from stream_rec.engine.state.table import CRITICS, FANS, GAIN
from stream_rec.ids import item_key
from stream_rec.live.follower import Follower
from stream_rec.roles.ingest.ingestor import Chunk, Ingestor
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable, weight_of
from stream_rec.store import Store

OUTCOMES = ("applied", "duplicate", "rejected", "lost", "bot")
REVISION_BYTES = 8  # a profile starts with the wall time of its last change


@dataclass
class State:
    totals: dict
    profiles: dict  # by user
    popularity: dict  # by item: users for, users against, summed signal
    pairs: dict  # by item: its neighbours with their counts

    @classmethod
    def read(cls, settings):
        store = Store(settings)
        totals = {name: n for name, n in store.counters().items() if name.partition(":")[0] in OUTCOMES}
        profiles = {
            user: Profiles.unpack_whole([packed]).pack()[0][REVISION_BYTES:]
            for user, packed in stored_profiles(store).items()
        }
        evidence = Follower(settings, store, counts_only=True).engine.evidence
        table, rows = evidence.table, evidence.pairs
        popularity, pairs = {}, {}
        for slot, name in enumerate(table.names[: table.size]):
            if table.stats[slot].any():
                popularity[name] = table.stats[slot, [FANS, CRITICS, GAIN]]
            first, length = rows.rows[slot, [BEGIN, LENGTH]]
            neighbours = table.names[rows.neighbours[first : first + length]]
            counts = rows.counts[first : first + length].tolist()
            pairs[name] = {
                other: count for other, count in zip(neighbours, counts, strict=True) if any(count)
            }
        return cls(totals, profiles, popularity, pairs)

    def differences(self, expected):
        """In words; none if the states agree."""
        found = [
            f"{name} is {self.totals.get(name, 0):,}, not {expected.totals.get(name, 0):,}"
            for name in sorted(self.totals.keys() | expected.totals.keys())
            if self.totals.get(name, 0) != expected.totals.get(name, 0)
        ]
        users = self.profiles.keys() | expected.profiles.keys()
        items = self.popularity.keys() | expected.popularity.keys()
        wrong = {
            "profiles": sum(self.profiles.get(user) != expected.profiles.get(user) for user in users),
            "items' popularity": sum(
                not np.allclose(self.popularity.get(item, -1), expected.popularity.get(item, -1), 0, 1e-3)
                for item in items
            ),
            "rows of neighbours": sum(
                self.pairs.get(item) != row for item, row in expected.exact_pairs().items()
            ),
        }
        return found + [f"{count:,} {what} differ" for what, count in wrong.items() if count]

    def exact_pairs(self):
        """The rows that never filled up. What a full row drops depends on how partitions interleave."""
        return {item: row for item, row in self.pairs.items() if len(row) < MAX_WIDTH // 2}


def stored_profiles(store):
    pages = (page for shard in range(len(store.shards)) for page in store.shards.scan(shard))
    return {user: packed for page in pages for user, packed in page.items()}


class Undisturbed:
    """One worker that takes each record once, in order, into a namespace of its own on a Redis left alone."""

    def __init__(self, settings):
        self._settings = settings.model_copy(update={"namespace": f"{settings.namespace}-undisturbed"})
        self._ingestor = Ingestor(self._settings, Store(self._settings), lambda letters: None)
        self._position = self._ingestor.resume("log")

    def after(self, records):
        """The state once these records follow those given before."""
        for start in range(0, len(records), 10_000):
            keys, values = map(list, zip(*records[start : start + 10_000], strict=True))
            offsets = list(range(self._position, self._position + len(keys)))
            self._position += len(keys)
            times, topic = [time.time()] * len(keys), self._settings.topics.events
            self._ingestor.apply([Chunk("log", topic, 0, offsets, values, keys, times, self._position)])
        return State.read(self._settings)


def outdated_lists(settings):
    """How many users have no list, one ranked from an older profile, or one with an item they consumed."""
    store, weights = Store(settings), SignalTable.of(settings.signals).weights
    profiles = stored_profiles(store)
    lists = store.lists.read([store.keys.users.of(user) for user in profiles])
    outdated = 0
    for packed, cached in zip(profiles.values(), lists, strict=True):
        profile = Profiles.unpack([packed])
        consumed = {int(record["item"]) for record in profile.records if weight_of(record, weights) > 0}
        outdated += (
            cached is None
            or cached.profile != profile.headers["written"][0]
            or not consumed.isdisjoint(map(item_key, cached.items))
        )
    return outdated
