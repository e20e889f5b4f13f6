"""The rank worker: keeps the lists of changed users current, and does upkeep in its spare time."""

import gc
import threading
import time
from collections.abc import Callable
from contextlib import closing

from stream_rec.live.follower import Follower
from stream_rec.live.health.pulse import Pulse
from stream_rec.live.lists import ListWriter
from stream_rec.live.pacing import Budget, Every, keep_trying
from stream_rec.live.shared_settings.following import LiveSettings
from stream_rec.roles.rank.curator import Curator
from stream_rec.roles.rank.refresher import Refresher
from stream_rec.settings import Settings
from stream_rec.signals.records import Profiles
from stream_rec.store import Store

_CLAIM = 24  # users from each shard in one turn, which bounds how long a new event waits behind a backlog
_POLL_SECONDS = 0.5  # the longest that a missed wake-up can delay anything
_BUSY_SHARE, _IDLE_SHARE = 0.15, 0.7  # of the time, for upkeep


class RankWorker:
    def __init__(
        self, settings: Settings, store: Store, on_wait: Callable[[str], None] = lambda cause: None
    ) -> None:
        self._store = store
        self.follower = Follower(settings, store, on_wait=on_wait)
        self._writer = ListWriter(settings, store, self.follower)
        self._curator = Curator(settings, store, self.follower)
        self._refresher = Refresher(settings, store, self.follower, self._writer)
        self._backlogged: set[int] = set()
        self._poll, self._flush, self._upkeep = Every(_POLL_SECONDS), Every(1), Budget()
        self._busy_at = 0.0
        # The first list loads the compiled code, which no user should wait for.
        self.follower.engine.rank(Profiles.empty(1), settings.lists.size, settings.ranking, time.time())

    def use(self, settings: Settings) -> None:
        """Take up changed live settings, with the same engine."""
        self.close()
        self.follower.use(settings)
        self._writer = ListWriter(settings, self._store, self.follower)
        self._curator = Curator(settings, self._store, self.follower)
        self._refresher = Refresher(settings, self._store, self.follower, self._writer)

    def turn(self, woken: set[int] | None) -> float:
        """Rank one batch from the shards that were woken. Returns how long the next turn can wait."""
        everything = self._poll.due() or woken == set()
        shards = range(len(self._store.shards)) if everything else self._backlogged | (woken or set())
        claims, pressed = [], self._curator.is_pressed
        if shards:
            claims = self._store.queue.claim(shards, _CLAIM, stale=not pressed)
            caught_up = self.follower.sync(None if everything else shards)
            self._backlogged = {claim.shard for claim in claims if len(claim.users) == _CLAIM}
            self._backlogged.update(() if caught_up else shards)
            if claims:
                self._writer.write(claims)
                self._busy_at = time.monotonic()
        self._curator.keep_trending()
        if pressed:
            self._curator.sweep()
        more, busy = True, pressed or time.monotonic() - self._busy_at < 0.1
        if not self._upkeep.rest():
            with self._upkeep.spending(_BUSY_SHARE if busy else _IDLE_SHARE):
                more = self._curator.work()
        # After a batch, the next turn first looks whether anyone has acted meanwhile.
        if not (claims or pressed or self._backlogged or self._refresher.rest()):
            self._refresher.step()
        if self._flush.due():
            self._writer.counts["lists:similar"] += self._curator.take_count()
            self._writer.flush_counts()
        if self._backlogged or pressed:
            return 0
        return min(self._upkeep.rest() if more else _POLL_SECONDS / 2, self._refresher.rest())

    def close(self) -> None:
        self._writer.flush_counts()
        self._curator.resign()


def run(settings: Settings, stop: threading.Event, pulse: Pulse) -> None:
    store = Store(settings)
    shared = LiveSettings(settings, store, pulse)
    worker: RankWorker | None = None

    def work() -> None:
        nonlocal worker
        store.open()
        if worker is None:
            shared.follow()
            worker = RankWorker(shared.current, store, pulse.wait)
            gc.freeze()  # a full collection of numba's objects would stall lists for tens of milliseconds
        with closing(store.listen()) as listener:
            woken: set[int] | None = set()
            while not stop.is_set():
                shared.follow(worker.use)
                rest = worker.turn(woken)
                engine, lists = worker.follower.engine, worker.follower.lists_digest
                pulse.beat(
                    model=engine.model.version,
                    clock=engine.clock,
                    lists=lists,
                    recount=worker.follower.recount,
                )
                woken = listener.wait(rest)
        worker.close()

    keep_trying(work, stop, pulse.wait)
