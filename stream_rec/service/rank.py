"""The rank worker: keeps the lists of changed users current, and does upkeep in its spare time."""

import gc
import threading
import time
from collections import OrderedDict
from contextlib import closing
from typing import NamedTuple

from stream_rec.service.curator import Curator
from stream_rec.service.follower import Follower
from stream_rec.service.lists import ListWriter
from stream_rec.service.pacing import Budget, Every, keep_trying
from stream_rec.service.pulse import Pulse
from stream_rec.settings import Settings
from stream_rec.signals.records import Profiles
from stream_rec.store import Store

_CLAIM = 24  # users from each shard in one turn, which bounds how long a new event waits behind a backlog
_POLL_SECONDS = 0.5  # the longest that a missed wake-up can delay anything
_ACTIVE_SECONDS = 3600
_ACTIVE_USERS = 100_000
_REFRESH = 16
_BUSY_SHARE, _IDLE_SHARE = 0.15, 0.7  # of the time, for upkeep


class _Ranked(NamedTuple):
    active_at: float
    at: float
    revision: int
    clock: float
    model: int


class RankWorker:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self.follower = Follower(settings, store)
        self._writer = ListWriter(settings, store, self.follower)
        self._curator = Curator(settings, store, self.follower)
        self._active: OrderedDict[str, _Ranked] = OrderedDict()  # the oldest list first
        self._backlogged: set[int] = set()
        self._poll, self._flush, self._upkeep = Every(_POLL_SECONDS), Every(1), Budget()
        self._busy_at = 0.0
        # The first list loads the compiled code, which no user should wait for.
        self.follower.engine.rank(Profiles.empty(1), settings.lists.size, settings.ranking, time.time())

    def turn(self, woken: set[int] | None) -> float:
        """Rank one batch from the shards that were woken. Returns how long the next turn can wait."""
        everything = self._poll.due() or woken == set()
        shards = range(len(self._store.shards)) if everything else self._backlogged | (woken or set())
        if shards:
            claims = self._store.queue.claim(shards, _CLAIM)
            caught_up = self.follower.sync(None if everything else shards)
            self._backlogged = {claim.shard for claim in claims if len(claim.users) == _CLAIM}
            self._backlogged.update(() if caught_up else shards)
            if claims:
                self._writer.write(claims)
                self._busy_at = time.monotonic()
                self._remember({user: self._busy_at for claim in claims for user in claim.users})
        self._curator.keep_trending()
        more = True
        if not self._upkeep.rest():
            with self._upkeep.spending(
                _BUSY_SHARE if time.monotonic() - self._busy_at < 0.1 else _IDLE_SHARE
            ):
                more = self._curator.work() | (not self._backlogged and self._refresh_oldest())
        if self._flush.due():
            self._writer.counts["lists:similar"] += self._curator.take_count()
            self._writer.flush_counts()
        return 0 if self._backlogged else self._upkeep.rest() if more else _POLL_SECONDS / 2

    def _remember(self, active_at: dict[str, float]) -> None:
        state = (
            time.monotonic(),
            self.follower.revision,
            self.follower.engine.clock,
            self.follower.engine.model.version,
        )
        for user, at in active_at.items():
            self._active[user] = _Ranked(at, *state)
            self._active.move_to_end(user)
        while len(self._active) > _ACTIVE_USERS:
            self._active.popitem(last=False)

    def _refresh_oldest(self) -> bool:
        """Trends move while a user is away, so rank the oldest lists of recent users again."""
        now, engine, max_age = time.monotonic(), self.follower.engine, self._settings.lists.max_age_seconds
        users: dict[str, float] = {}
        while self._active and len(users) < _REFRESH:
            user, was = next(iter(self._active.items()))
            old = (
                now - was.at > max_age
                or engine.clock - was.clock > max_age
                or engine.model.version != was.model
            )
            gone = now - was.active_at > _ACTIVE_SECONDS
            if not gone and (was.revision == self.follower.revision or not old):
                break
            del self._active[user]
            if not gone:
                users[user] = was.active_at
        if users:
            claims = self._store.queue.claim_users(users)
            self.follower.sync(claim.shard for claim in claims)
            self._writer.write(claims)
            self._remember(users)
        return bool(users)

    def close(self) -> None:
        self._writer.flush_counts()
        self._curator.resign()


def run(settings: Settings, stop: threading.Event, pulse: Pulse) -> None:
    store = Store(settings)
    worker: RankWorker | None = None

    def work() -> None:
        nonlocal worker
        store.open()
        if worker is None:
            worker = RankWorker(settings, store)
            gc.freeze()  # a full collection of numba's objects would stall lists for tens of milliseconds
        with closing(store.listen()) as listener:
            woken: set[int] | None = set()
            while not stop.is_set():
                rest = worker.turn(woken)
                pulse.beat(model=worker.follower.engine.model.version, clock=worker.follower.engine.clock)
                woken = listener.wait(rest)
        worker.close()

    keep_trying(work, stop)
