"""Write a batch of events to the users' shards. Kafka ingest and `import` both end here."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, count, pairwise, repeat

import numpy as np

from stream_rec.ids import pseudonym, user_hashes
from stream_rec.live.writing.adding import Adder, Incoming
from stream_rec.live.writing.editor import Editor, Opened
from stream_rec.live.writing.feedback import Feedback
from stream_rec.live.writing.kernels import load_kernels
from stream_rec.live.writing.marks import Marks
from stream_rec.schema.events import EventBatch, Rejection
from stream_rec.settings import Settings
from stream_rec.settings.events import kind_of
from stream_rec.signals.bots import BOT_SECONDS
from stream_rec.signals.encode import arrivals_of, to_records
from stream_rec.signals.merge import APPLIED, FLAGGED
from stream_rec.signals.records import millis_of
from stream_rec.signals.weights import SignalTable
from stream_rec.store import Store, Unavailable
from stream_rec.store.shards import ShardCommit

IGNORED = "ignored"  # the code of a record that was left out on purpose
_KEPT_BLOCK_BYTES = 16 * 2**20

Totals = defaultdict[str, int]  # by name. A Counter is slower to make and to add to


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
    counts: Totals = field(default_factory=partial(defaultdict, int))


@dataclass(frozen=True)
class Routed:
    """A batch in the order of its commits: by shard, then by time."""

    batch: EventBatch
    origins: Origins | None
    incoming: Incoming  # by row of the batch, as are the next three
    shards: np.ndarray
    places: np.ndarray  # of each event's user in `users[shard]`
    user_hashes: np.ndarray
    order: np.ndarray
    users: dict[int, list[str]]
    hashes: np.ndarray  # of those users, end to end
    rejections: dict[int, list[Rejection]]  # by the shard that counts them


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
        table = SignalTable.of(settings.signals)
        self._editor = Editor(store)
        self._adder = Adder(self._editor, table)
        self._names = {kind_of(name): name for name in settings.signals.weights}
        self._feedback = Feedback(settings, store)
        self._journal_limit = settings.limits.max_delta_megabytes * 1e6 / len(store.shards)
        load_kernels(table)
        # Once glibc has freed a block of this size, it keeps smaller ones for the next batch, rather than
        # hand them back to the system and take a page fault for every 4 KB of them again.
        np.empty(_KEPT_BLOCK_BYTES, np.uint8)

    def write(self, batch: EventBatch, rejections: list[Rejection], origins: Origins | None) -> Written:
        """Commit shard by shard, trying again where another writer got in between.

        Without `origins` this is a backfill: there are no offsets, and lists follow in spare time.
        """
        return self.commit(self.route(batch, rejections, origins))

    def commit(self, routed: Routed) -> Written:
        """The second half of `write`."""
        origins = routed.origins
        pending = routed.users | {
            shard: list[str]() for shard in routed.rejections if shard not in routed.users
        }
        ends = origins.ends if origins else {}
        written = Written(list(pending))
        while pending:
            opened = self._editor.open(pending, list(ends))
            self._marks.check(view.state for view in opened.views)
            if any(view.state.journal_bytes > self._journal_limit for view in opened.views):
                self._on_backlog()
                continue
            if len(opened.users) == len(routed.hashes):  # not on a second try with some of the shards
                opened.hashes = routed.hashes
            commits, counts = self._draft(routed, opened)
            for view, made in zip(opened.views, self._marks.commit(commits, ends), strict=True):
                if made:
                    self._editor.done(view.shard)
                    for name, amount in counts[view.shard].items():
                        written.counts[name] += amount
                    del pending[view.shard]
        return written

    def route(self, batch: EventBatch, rejections: list[Rejection], origins: Origins | None) -> Routed:
        """The first half of `write`. It needs no Redis, and may run in another thread during a commit."""
        firsts: dict[str, int] = {}  # each user's first row
        first_rows = np.fromiter(map(firsts.setdefault, batch.users, count()), np.int64, len(batch))
        owners = ((first_rows == np.arange(len(batch))).cumsum() - 1)[first_rows]
        key = self._settings.pseudonym_key
        names = [pseudonym(user, key) for user in firsts] if key else list(firsts)
        hashes = np.fromiter(user_hashes(names), np.int64, len(names))
        homes = hashes % len(self._store.shards)
        by_shard = homes.astype(np.uint16).argsort(kind="stable")
        starts = homes[by_shard].searchsorted(np.arange(len(self._store.shards) + 1))
        places = np.empty_like(homes)
        places[by_shard] = np.arange(len(homes)) - starts[homes[by_shard]]
        names = list(map(names.__getitem__, by_shard.tolist()))
        users = {shard: names[a:b] for shard, (a, b) in enumerate(pairwise(starts.tolist())) if a < b}

        now = time.time()
        records = to_records(
            batch, arrivals_of(batch.times, origins.produced[batch.positions], now) if origins else now
        )
        incoming = Incoming.of(records, dict(zip(records["item"].tolist(), batch.items, strict=True)))
        shards = homes[owners]
        order = np.lexsort((batch.times, millis_of(records), shards.astype(np.uint16)))

        # With its user's events, so that a record counts once even if new settings judge it otherwise when
        # it is read again. One that names no user goes with the first shard.
        rejected = defaultdict(list)
        for rejection in rejections:
            shard = self._store.shards.of(pseudonym(rejection.user, key)) if rejection.user else 0
            rejected[shard].append(rejection)
        return Routed(
            batch,
            origins,
            incoming,
            shards,
            places[owners],
            hashes[owners],
            order,
            users,
            hashes[by_shard],
            rejected,
        )

    def _draft(self, routed: Routed, opened: Opened) -> tuple[list[ShardCommit], dict[int, Totals]]:
        """One commit for each view, and by shard the totals that it adds."""
        batch, origins, bases = routed.batch, routed.origins, np.full(len(self._store.shards), -1)
        marks = np.zeros((len(bases), len(origins.ends) if origins else 0), np.int64)
        for view, base in zip(opened.views, opened.bases, strict=False):
            bases[view.shard] = base
            marks[view.shard] = [mark or 0 for mark in view.state.marks.values()]
        rows = routed.order[bases[routed.shards[routed.order]] >= 0]
        shards = routed.shards[rows]
        fresh = origins.is_new(batch.positions[rows], shards, marks) if origins else None
        merged = self._adder.add(opened, routed.incoming, rows, bases[shards] + routed.places[rows], fresh)
        outcomes = merged.outcomes
        if fresh is not None:
            rows, shards, outcomes = rows[fresh], shards[fresh], outcomes[fresh]

        counts = self._count(shards, batch.kinds[rows], outcomes)
        feedback = self._feedback.responses(batch, rows, routed.user_hashes[rows], outcomes)
        since = np.full(len(bases), time.time())
        if origins:
            self._feedback.sample_accuracy(batch, rows, shards, outcomes, counts)
            np.minimum.at(since, shards, origins.produced[batch.positions[rows]])
        waiting_since = [since.item(view.shard) if origins else None for view in opened.views]
        commits = self._editor.commits(opened, merged, routed.incoming.item_ids, waiting_since)
        added = merged.profiles.headers["bot_until"].astype(np.int64) - opened.profiles.headers["bot_until"]
        for user in (added > BOT_SECONDS).nonzero()[0].tolist():
            counts[self._store.shards.of(opened.users[user])]["bot_users"] += 1
        for view, commit in zip(opened.views, commits, strict=True):
            if rejections := routed.rejections.get(view.shard):
                positions = np.array([rejection.position for rejection in rejections])
                new = (
                    origins.is_new(positions, np.full_like(positions, view.shard), marks)
                    if origins
                    else repeat(True)
                )
                for _, code, _, _ in compress(rejections, new):
                    counts[view.shard][code if code == IGNORED else f"rejected:{code}"] += 1
            commit.count(commit.keys.counters, counts[view.shard])
            if view.shard in feedback:
                self._feedback.record(commit, feedback[view.shard])
        return commits, counts

    def _count(self, shards: np.ndarray, kinds: np.ndarray, outcomes: np.ndarray) -> dict[int, Totals]:
        counts: dict[int, Totals] = defaultdict(partial(defaultdict, int))
        cells = shards << 24 | kinds.astype(np.int64) << 8 | outcomes & (APPLIED | FLAGGED)
        distinct, sizes = np.unique(cells, return_counts=True)
        for cell, size in zip(distinct.tolist(), sizes.tolist(), strict=True):
            totals, name = counts[cell >> 24], self._names[cell >> 8 & 0xFFFF]
            totals[f"{'applied' if cell & APPLIED else 'duplicate'}:{name}"] += size
            if cell & FLAGGED:
                totals["bot"] += size
        return counts
