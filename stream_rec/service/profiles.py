"""Write a batch of events to the users' shards. Kafka ingest and `import` both end here."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, chain

import numpy as np

from stream_rec.events import EventBatch, Rejection
from stream_rec.ids import pseudonym, user_digest
from stream_rec.service.deltas import encode_deltas
from stream_rec.service.feedback import Feedback
from stream_rec.service.marks import Marks
from stream_rec.settings import Settings
from stream_rec.settings.events import kind_of
from stream_rec.signals.deltas import Deltas
from stream_rec.signals.encode import to_records
from stream_rec.signals.merge import APPLIED, FLAGGED, Merged, merge
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable
from stream_rec.store import Store, Unavailable
from stream_rec.store.shards import ShardCommit, ShardView

_REJECTIONS_SHARD = 0  # a rejected record has no user, but must be counted with some ledger's offsets


def _wait_for_checkpoint() -> None:
    raise Unavailable("Deltas are at limits.max_delta_megabytes. Is a train or rank worker running?")


@dataclass(frozen=True)
class Origins:
    """Where each record of a batch was in Kafka, by position in the input."""

    ends: dict[str, int]  # the position after the batch, by source
    sources: np.ndarray  # place in `ends`
    offsets: np.ndarray
    produced: np.ndarray  # epoch seconds

    def is_new(self, positions: np.ndarray, shards: np.ndarray, marks: np.ndarray) -> np.ndarray:
        """Which records their shard does not have yet. `marks` is (shards, sources)."""
        return self.offsets[positions] >= marks[shards, self.sources[positions]]


@dataclass
class Written:
    shards: list[int] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class _Routed:
    """A batch in the order of its commits: by shard, then by time."""

    batch: EventBatch
    records: np.ndarray  # by row of the batch, as are the next two
    shards: np.ndarray
    places: np.ndarray  # of each event's user in `users[shard]`
    order: np.ndarray
    users: dict[int, list[str]]


def profiles_of(views: list[ShardView]) -> Profiles:
    """The views' profiles, end to end. An erased user's is empty, with a horizon that keeps old events out."""
    profiles = Profiles.unpack(list(chain.from_iterable(view.profiles for view in views)))
    for view, base in zip(views, accumulate((len(view.users) for view in views), initial=0), strict=False):
        for at, horizon in view.erased.items():
            profiles.headers["horizon"][base + at] = horizon
    return profiles


class ProfileWriter:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        marks: Marks,
        on_backlog: Callable[[], None] = _wait_for_checkpoint,
    ) -> None:
        self._on_backlog = on_backlog
        self._settings, self._store, self._marks = settings, store, marks
        self._table = SignalTable.of(settings.signals)
        self._names = {kind_of(name): name for name in settings.signals.weights}
        self._feedback = Feedback(settings, store)
        self._feed_limit = settings.limits.max_delta_megabytes * 1e6 / len(store.shards)
        merge(
            Profiles.empty(0), np.zeros(0, np.int64), Profiles.empty(0).records, self._table, 0
        )  # load the code now

    def write(self, batch: EventBatch, rejections: list[Rejection], origins: Origins | None) -> Written:
        """Commit shard by shard, trying again where another writer got in between.

        Without `origins` this is a backfill: there are no offsets, and lists follow in spare time.
        """
        routed = self._route(batch)
        pending = {_REJECTIONS_SHARD: []} | routed.users if rejections else routed.users
        ends = origins.ends if origins else {}
        written = Written(list(pending))
        while pending:
            views = self._store.shards.read(pending, list(ends))
            self._marks.check(view.state for view in views)
            if any(view.state.feed_bytes > self._feed_limit for view in views):
                self._on_backlog()
                continue
            drafts = self._draft(routed, rejections, origins, views)
            made = self._marks.commit([commit for commit, _ in drafts], ends)
            for view, (_, counts), done in zip(views, drafts, made, strict=True):
                if done:
                    written.counts.update(counts)
                    del pending[view.shard]
        return written

    def _route(self, batch: EventBatch) -> _Routed:
        numbers: dict[str, int] = {}
        owners = np.array([numbers.setdefault(user, len(numbers)) for user in batch.users], np.int64)
        key, shard_of = self._settings.pseudonym_key, self._store.shards.of
        users: dict[int, list[str]] = {}
        homes, places = [], []
        for user in [pseudonym(user, key) for user in numbers] if key else numbers:
            shard = shard_of(user)
            names = users.setdefault(shard, [])
            homes.append(shard)
            places.append(len(names))
            names.append(user)
        shards = np.array(homes, np.int64)[owners]
        order = np.lexsort((batch.times, shards))
        return _Routed(batch, to_records(batch), shards, np.array(places, np.int64)[owners], order, users)

    def _draft(
        self, routed: _Routed, rejections: list[Rejection], origins: Origins | None, views: list[ShardView]
    ) -> list[tuple[ShardCommit, Counter[str]]]:
        """One commit for each view, with the totals that it adds."""
        batch, bases, base = routed.batch, np.full(len(self._store.shards), -1), 0
        marks = np.zeros((len(bases), len(origins.ends) if origins else 0), np.int64)
        for view in views:
            bases[view.shard], base = base, base + len(view.users)
            marks[view.shard] = [mark or 0 for mark in view.state.marks.values()]
        rows = routed.order[bases[routed.shards[routed.order]] >= 0]
        if origins:
            rows = rows[origins.is_new(batch.positions[rows], routed.shards[rows], marks)]
            positions = np.array([rejection.position for rejection in rejections], np.int64)
            new = origins.is_new(positions, np.full_like(positions, _REJECTIONS_SHARD), marks)
            rejections = [rejection for rejection, is_new in zip(rejections, new, strict=True) if is_new]
        shards = routed.shards[rows]
        owners = bases[shards] + routed.places[rows]
        users = list(chain.from_iterable(view.users for view in views))
        merged = merge(profiles_of(views), owners, routed.records.take(rows), self._table, time.time())
        merged.hits["voter"] = np.fromiter(map(user_digest, users), np.uint64, len(users)).astype(np.uint8)[
            owners
        ]

        counts = self._count(shards, batch.kinds[rows], merged.outcomes)
        counts[_REJECTIONS_SHARD].update(f"rejected:{rejection.code}" for rejection in rejections)
        feedback = self._feedback.responses(batch, rows, shards, merged.outcomes)
        if origins:
            self._feedback.sample_accuracy(batch, rows, shards, merged.outcomes, counts)

        changed = np.zeros(len(users), bool)
        changed[owners[merged.outcomes != 0]] = True
        packed, is_changed = merged.profiles.pack(), changed.tolist()
        bounds = np.searchsorted(shards, np.arange(len(bases) + 1)).tolist()
        drafts = []
        for view in views:
            commit, base = self._store.shards.begin(view), int(bases[view.shard])
            events = slice(bounds[view.shard], bounds[view.shard + 1])
            if kept := [at for at in range(len(view.users)) if is_changed[base + at]]:
                names = [view.users[at] for at in kept]
                commit.replace(names, [view.profiles[at] for at in kept], [packed[base + at] for at in kept])
                commit.queue(
                    names, origins.produced[batch.positions[rows[events]]].min() if origins else None
                )
                commit.feed_entry = _feed_entry(batch, rows, merged, events, base, base + len(view.users))
            commit.count(commit.keys.counters, counts[view.shard])
            self._feedback.record(commit, feedback.get(view.shard, {}))
            drafts.append((commit, counts[view.shard]))
        return drafts

    def _count(self, shards: np.ndarray, kinds: np.ndarray, outcomes: np.ndarray) -> dict[int, Counter[str]]:
        counts: dict[int, Counter[str]] = {shard: Counter() for shard in range(len(self._store.shards))}
        cells, sizes = np.unique(
            shards << 24 | kinds.astype(np.int64) << 8 | outcomes & (APPLIED | FLAGGED), return_counts=True
        )
        for cell, size in zip(cells.tolist(), sizes.tolist(), strict=True):
            totals, name = counts[cell >> 24], self._names[cell >> 8 & 0xFFFF]
            totals[f"{'applied' if cell & APPLIED else 'duplicate'}:{name}"] += size
            if cell & FLAGGED:
                totals["bot"] += size
        return counts


def _feed_entry(
    batch: EventBatch, rows: np.ndarray, merged: Merged, events: slice, first: int, end: int
) -> bytes:
    """The deltas of these events, which are those of the users from `first` to `end`."""
    hits = merged.hits[events]
    telling = np.flatnonzero((hits["flags"] != 0) | (hits["gain"] > 0))
    links = merged.chain[merged.chain_starts[first] : merged.chain_starts[end]]
    if not len(telling) and not len(links):
        return b""
    names = [batch.items[row] for row in rows[events][telling].tolist()]
    return encode_deltas(Deltas(hits.take(telling), links, names))
