"""The engine of a serving process, kept in step with Redis and shared between its threads."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from stream_rec.engine.engine import Engine
from stream_rec.engine.query import Query
from stream_rec.live.follower import Follower
from stream_rec.live.lists import ListWriter
from stream_rec.settings import Settings
from stream_rec.signals.records import Profiles
from stream_rec.store import Store, Unavailable

_USERS_AT_ONCE = 256  # lists rewritten before reads get a turn


class SharedEngine:
    """Whoever uses `engine`, `follower` or `counts` holds `lock`.

    While `outage` is set, reads fail at once rather than each wait for a timeout. `sync` clears it.
    """

    follower: Follower

    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self.store = settings, store
        self.lock = threading.RLock()
        self.outage: str | None = "The server is still loading its data from Redis."
        self.counts: Counter[str] = Counter()  # not yet in Redis's totals
        self.settled_at = 0.0  # wall time of the last write of events that a caller waited for
        self._catalogue = b""
        self._loaded = False

    @property
    def engine(self) -> Engine:
        return self.follower.engine

    def open(self, on_wait: Callable[[str], None] = lambda cause: None) -> "SharedEngine":
        """`on_wait` is told of a slow first load. During a later one, reads fail rather than wait."""
        self.store.open()
        if not self._loaded:
            self.follower = Follower(self.settings, self.store, on_wait=on_wait)
            self.follower.on_wait = self._refuse
            # The first list loads the compiled code, which no request should wait for.
            self.engine.recommend(Profiles.empty(1), Query(explain=True), self.settings.ranking, time.time())
            self._loaded = True
        self.sync()
        return self

    def use(self, settings: Settings) -> None:
        """Take up changed live settings."""
        with self.lock:
            self.settings = settings
            if self._loaded:
                self.follower.use(settings)

    def sync(self, shards: Iterable[int] | None = None) -> bool:
        """As `Follower.sync`."""
        with self.lock:
            caught_up = self.follower.sync(shards)
            self.outage = None
        return caught_up

    def _refuse(self, cause: str) -> None:
        self.outage = cause
        raise Unavailable(cause)

    def require(self) -> None:
        if outage := self.outage:
            raise Unavailable(outage)

    @contextmanager
    def held(self) -> Iterator[Engine]:
        self.require()
        with self.lock:
            self.require()
            try:
                yield self.engine
            except Unavailable as error:
                self.outage = str(error)
                raise

    def follow_catalogue(self, last_change: bytes) -> None:
        """Take in the catalogue's edits up to the one that a lookup has seen. The caller holds the lock."""
        if last_change != self._catalogue:
            while not self.follower.sync(()):
                pass
            self._catalogue = last_change

    def settle(self, users: Sequence[str]) -> None:
        """Make the next read reflect all that Redis has applied, and rewrite these stored ids' lists."""
        self.require()
        while not users and not self.sync():  # with users, `rewrite` does this
            pass
        for start in range(0, len(users), _USERS_AT_ONCE):
            with self.lock:
                writer = ListWriter(self.settings, self.store, self.follower)
                writer.rewrite(users[start : start + _USERS_AT_ONCE])
                self.counts.update(writer.counts)
        if users:  # which lists an edit of the catalogue affects is known exactly
            self.settled_at = time.time()

    def flush_counts(self) -> None:
        """A full Redis takes no counts, and that must not stop reads."""
        with self.lock:
            counts = self.counts.copy()
            self.counts.clear()
        with suppress(Unavailable):
            self.store.count(counts)
