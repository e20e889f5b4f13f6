"""Write a batch of events to the users' shards. Kafka ingest and `import` both end here."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, chain, compress, count, pairwise

import numpy as np

from stream_rec.ids import pseudonym, user_hashes
from stream_rec.live.writing.feedback import Feedback
from stream_rec.live.writing.marks import Marks
from stream_rec.schema.events import EventBatch, Rejection
from stream_rec.settings import Settings
from stream_rec.settings.events import kind_of
from stream_rec.signals.deltas import Deltas
from stream_rec.signals.encode import to_records
from stream_rec.signals.entries import encode_deltas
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

    ends: dict[str, int]  # the position after the batch, by partition id
    partition_ids: np.ndarray  # place in `ends`
    offsets: np.ndarray
    produced: np.ndarray  # epoch seconds

    def is_new(self, positions: np.ndarray, shards: np.ndarray, marks: np.ndarray) -> np.ndarray:
        """Which records their shard does not have yet. `marks` is (shards, partitions)."""
        return self.offsets[positions] >= marks[shards, self.partition_ids[positions]]


@dataclass
class Written:
    shards: list[int] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class _Routed:
    """A batch in the order of its commits: by shard, then by time."""

    batch: EventBatch
    records: np.ndarray  # by row of the batch, as are the next three
    shards: np.ndarray
    places: np.ndarray  # of each event's user in `users[shard]`
    voters: np.ndarray
    order: np.ndarray
    users: dict[int, list[str]]


def profiles_of(views: list[ShardView]) -> Profiles:
    """The views' profiles, end to end. An erased user's is empty, with a horizon against old events."""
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
        self._journal_limit = settings.limits.max_delta_megabytes * 1e6 / len(store.shards)
        # Loads the compiled code, which the first event should not wait for.
        merge(Profiles.empty(0), np.zeros(0, np.int64), Profiles.empty(0).records, self._table, 0)

    def write(self, batch: EventBatch, rejections: list[Rejection], origins: Origins | None) -> Written:
        """Commit shard by shard, trying again where another writer got in between.

        Without `origins` this is a backfill: there are no offsets, and lists follow in spare time.
        """
        routed = self._route(batch)
        pending = dict(routed.users)
        if rejections:
            pending.setdefault(_REJECTIONS_SHARD, [])
        ends = origins.ends if origins else {}
        written = Written(list(pending))
        while pending:
            views = self._store.shards.read(pending, list(ends))
            self._marks.check(view.state for view in views)
            if any(view.state.journal_bytes > self._journal_limit for view in views):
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
        numbers = dict(zip(dict.fromkeys(batch.users), count()))
        owners = np.fromiter(map(numbers.__getitem__, batch.users), np.int64, len(batch))
        key = self._settings.pseudonym_key
        names = [pseudonym(user, key) for user in numbers] if key else list(numbers)
        hashes = np.fromiter(user_hashes(names), np.int64, len(names))
        homes = hashes % len(self._store.shards)
        by_shard = np.argsort(homes, kind="stable")
        starts = np.searchsorted(homes[by_shard], np.arange(len(self._store.shards) + 1))
        places = np.empty_like(homes)
        places[by_shard] = np.arange(len(homes)) - starts[homes[by_shard]]
        names = np.array(names, object)[by_shard].tolist()
        users = {shard: names[a:b] for shard, (a, b) in enumerate(pairwise(starts.tolist())) if a < b}
        order = np.lexsort((batch.times, homes[owners]))
        return _Routed(
            batch, to_records(batch), homes[owners], places[owners], hashes[owners] >> 24, order, users
        )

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
        merged = merge(profiles_of(views), owners, routed.records.take(rows), self._table, time.time())
        merged.hits["voter"] = routed.voters[rows]

        counts = self._count(shards, batch.kinds[rows], merged.outcomes)
        counts[_REJECTIONS_SHARD].update(f"rejected:{rejection.code}" for rejection in rejections)
        feedback = self._feedback.responses(batch, rows, shards, merged.outcomes)
        if origins:
            self._feedback.sample_accuracy(batch, rows, shards, merged.outcomes, counts)

        changed = np.zeros(len(merged.profiles), bool)
        changed[owners[merged.outcomes != 0]] = True
        packed, is_changed = merged.profiles.pack(), changed.tolist()
        produced = origins.produced[batch.positions[rows]] if origins else None
        entries = _JournalEntries(merged, batch.items, rows)
        bounds = np.searchsorted(shards, np.arange(len(bases) + 1)).tolist()
        drafts = []
        for view in views:
            commit, base = self._store.shards.begin(view), int(bases[view.shard])
            users, events = slice(base, base + len(view.users)), slice(*bounds[view.shard : view.shard + 2])
            kept = is_changed[users]
            if names := list(compress(view.users, kept)):
                commit.replace(
                    names, list(compress(view.profiles, kept)), list(compress(packed[users], kept))
                )
                commit.queue(names, None if produced is None else produced[events].min())
                commit.journal_entry = entries.of(events, users)
            commit.count(commit.keys.counters, counts[view.shard])
            self._feedback.record(commit, feedback.get(view.shard, {}))
            drafts.append((commit, counts[view.shard]))
        return drafts

    def _count(self, shards: np.ndarray, kinds: np.ndarray, outcomes: np.ndarray) -> dict[int, Counter[str]]:
        counts: dict[int, Counter[str]] = defaultdict(Counter)
        cells, sizes = np.unique(
            shards << 24 | kinds.astype(np.int64) << 8 | outcomes & (APPLIED | FLAGGED), return_counts=True
        )
        for cell, size in zip(cells.tolist(), sizes.tolist(), strict=True):
            totals, name = counts[cell >> 24], self._names[cell >> 8 & 0xFFFF]
            totals[f"{'applied' if cell & APPLIED else 'duplicate'}:{name}"] += size
            if cell & FLAGGED:
                totals["bot"] += size
        return counts


class _JournalEntries:
    """Cuts the deltas of one merge into an entry for each shard. Event e is on `items[rows[e]]`."""

    def __init__(self, merged: Merged, items: list[str], rows: np.ndarray) -> None:
        telling = np.flatnonzero((merged.hits["flags"] != 0) | (merged.hits["gain"] > 0))
        self._hits, self._names = (
            merged.hits.take(telling),
            list(map(items.__getitem__, rows[telling].tolist())),
        )
        self._hit_starts = np.searchsorted(telling, np.arange(len(rows) + 1))
        self._chain, self._chain_starts = merged.chain, merged.chain_starts

    def of(self, events: slice, users: slice) -> bytes:
        hits = slice(self._hit_starts[events.start], self._hit_starts[events.stop])
        links = self._chain[self._chain_starts[users.start] : self._chain_starts[users.stop]]
        names = self._names[hits]
        return encode_deltas(Deltas(self._hits[hits], links, names)) if names or len(links) else b""
