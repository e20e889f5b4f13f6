"""An engine that follows Redis, and is loaded again, beside its users, whenever it cannot follow."""

import logging
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait

from stream_rec.engine.engine import Engine
from stream_rec.engine.feeds.feed import Feeds
from stream_rec.live.edits import Edits
from stream_rec.live.health.pulse import LOADING
from stream_rec.live.replica import Gap, Replica
from stream_rec.settings import Settings
from stream_rec.settings.shared import lists_digest
from stream_rec.signals.weights import SignalTable
from stream_rec.store import Store
from stream_rec.store.journals import Position
from stream_rec.store.snapshots import COUNTS, recount_of

log = logging.getLogger(__name__)

_WAIT_SECONDS = 0.5
_GLANCE_SECONDS = 0.002


class Follower:
    """Not thread-safe. A reload replaces `engine`, so do not keep that across a `sync`.

    While it waits for a load, it calls `on_wait` with the cause twice a second. If that raises, the load
    goes on, and the next `sync` waits for it again.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        counts_only: bool = False,
        on_wait: Callable[[str], None] = lambda cause: None,
    ) -> None:
        self._settings, self._store, self._counts_only = settings, store, counts_only
        self.on_wait = on_wait
        self.lists_digest, self.feeds = lists_digest(settings), Feeds(settings)
        self._revisions = 0  # of earlier replicas and of the settings
        self._loading: Future[Replica] | None = None
        self._stale = False
        self._replica = self._loaded()

    @property
    def engine(self) -> Engine:
        return self._replica.engine

    @property
    def revision(self) -> int:
        """Grows with every change to the engine."""
        return self._revisions + self._replica.changes

    @property
    def recount(self) -> int:
        """The number of the recount that the counts descend from."""
        return self._replica.recount

    @property
    def positions(self) -> list[Position]:
        """How far each shard's journal is folded."""
        return self._replica.positions

    @property
    def blocks(self) -> str:
        """The catalogue's `blocks` value, as far as it is followed."""
        return self._replica.blocks

    @property
    def catalogue_mark(self) -> int:
        return self._replica.catalogue_mark

    @property
    def edits(self) -> Edits:
        return self._replica.edits

    def use(self, settings: Settings) -> None:
        """Take up changed live settings. Only a new `limits.max_items` makes it load again."""
        self._settings, self.lists_digest, self.feeds = settings, lists_digest(settings), Feeds(settings)
        self.edits.use(self.feeds)
        self.engine.signals = SignalTable.of(settings.signals)
        self._revisions += 1

    def sync(self, shards: Iterable[int] | None = None) -> bool:
        """Fold what is new in these shards and the catalogue. Returns whether that was all of it.

        With None, it reads every shard, checks that Redis has not gone back, and picks up a new model. It
        also begins to load a new recount, and goes on with the old counts until that is there.
        """
        renewing = shards is None and not self._stale and (self._loading or self._is_outdated())
        if renewing and wait([self._load()], _GLANCE_SECONDS).done:
            self._replace()
        while True:
            if self._stale:
                self._replace()
                shards = None
            try:
                return self._replica.sync(shards)
            except Gap:
                log.warning("Redis no longer has what follows this worker's state: loading it again")
                self._stale = True

    def _is_outdated(self) -> bool:
        recounted = recount_of(self._store.snapshots.manifest(COUNTS)) != self.recount
        return recounted or self._replica.max_items != self._settings.limits.max_items

    def _replace(self) -> None:
        replica = self._loaded()
        self._revisions += self._replica.changes
        self._replica, self._stale = replica, False
        self.use(self._settings)  # they may have changed during the load

    def _loaded(self) -> Replica:
        loading = self._load()
        while wait([loading], _WAIT_SECONDS).not_done:
            self.on_wait(LOADING)
        self._loading = None
        return loading.result()

    def _load(self) -> Future[Replica]:
        """The load that is under way, or a new one. Its thread does not keep the process from ending."""

        def load(future: Future[Replica]) -> None:
            try:
                future.set_result(Replica(self._settings, self._store, self.feeds, self._counts_only))
            except BaseException as error:
                future.set_exception(error)

        if self._loading is None:
            self._loading = Future()
            threading.Thread(target=load, args=[self._loading], name="load", daemon=True).start()
        return self._loading
