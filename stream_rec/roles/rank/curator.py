"""The upkeep that one rank worker does for all: the fallbacks, the lists of items, and the sweep."""

import time
from itertools import repeat

from stream_rec.engine.query import Subject
from stream_rec.feed_names import TRENDING
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.live.follower import Follower
from stream_rec.live.lists import cached_lists
from stream_rec.live.pacing import Every
from stream_rec.live.reranking import SEEDED_BATCH, Reranking
from stream_rec.roles.rank.sweep import Sweeper
from stream_rec.schema.list_ids import SHARED
from stream_rec.settings import Settings
from stream_rec.store import Store

_LEASE_SECONDS = 4
_TRENDING_SECONDS = 0.2
_RENEWED_A_SECOND = 1000  # items' lists, on average, for the sake of new models


class Curator:
    def __init__(self, settings: Settings, store: Store, follower: Follower) -> None:
        self._settings, self._store, self._follower = settings, store, follower
        self._lease = store.lease("curator", _LEASE_SECONDS)
        self._checkpoints = Checkpoints(settings, store)
        self._renewal, self._trending, self._pressure = Every(1), Every(_TRENDING_SECONDS), Every(2)
        self._reranking = Reranking(settings, store, follower, self._write_seeded)
        self._sweeper = Sweeper(store, follower, self._write_seeded)
        self._leading = False
        self._trending_revision, self._trending_until = -1, 0.0
        self._model, self._renewal_at = follower.engine.model.version, 0.0
        self._written = 0

    def keep_trending(self) -> None:
        """Keep the trending list current, and the fallback of each cached feed."""
        if self._renewal.due():
            self._leading = self._lease.acquire()
        follower, now = self._follower, time.time()
        outdated = follower.revision != self._trending_revision or now >= self._trending_until
        if self._leading and outdated and self._trending.due():
            stamp, size = self._store.lists.stamp(), self._settings.lists.size
            feeds = [feed for feed in follower.feeds.shared.values() if feed.cached and not feed.is_built_in]
            made = {
                self._store.keys.fallback_of(feed.name): cached_lists(
                    follower, feed, SHARED, size, [Subject()], [stamp]
                )[0]
                for feed in (follower.feeds.shared[TRENDING], *feeds)
            }
            self._store.lists.write([(key, stamp, cached) for key, cached in made.items()])
            expiries = filter(None, (cached.expires for cached in made.values()))
            self._trending_revision = follower.revision
            self._trending_until = min([now + self._settings.lists.max_age_seconds / 2, *expiries])

    def work(self) -> bool:
        """Do a few milliseconds of upkeep. Returns whether there is more."""
        if not self._leading:
            return False
        # The trainer writes checkpoints. This is for when there is none, and ingest would otherwise stop.
        if self._pressure.due() and self._checkpoints.pressed():
            self._checkpoints.maintain(self._follower)
        return self._sweeper.work() | self._write_changed() | self._reranking.work()

    @property
    def is_pressed(self) -> bool:
        """Whether `sweep` should have all the time that users' events leave."""
        return self._leading and self._sweeper.is_pressed

    def sweep(self) -> None:
        self._sweeper.work()

    def take_count(self) -> int:
        """The similar-item lists written since the last call."""
        written, self._written = self._written, 0
        return written

    def resign(self) -> None:
        self._lease.release()

    def _write_changed(self) -> bool:
        engine = self._follower.engine
        if item_ids := engine.take_changed(SEEDED_BATCH):
            self._write_seeded(item_ids)
        elif self._model != engine.model.version and time.monotonic() > self._renewal_at:
            # An item's own events renew its lists, but `together` also goes by a table of the model.
            self._model = engine.model.version
            if any(feed.source == "together" for feed in self._follower.feeds.cached(SHARED, seeded=True)):
                self._renewal_at = time.monotonic() + engine.evidence.table.size / _RENEWED_A_SECOND
                engine.outdate_all()
        return bool(item_ids)

    def _write_seeded(self, item_ids: list[str]) -> None:
        follower, stamp, size = self._follower, self._store.lists.stamp(), self._settings.lists.size
        subjects, writes = [Subject(seeds=[item_id]) for item_id in item_ids], []
        for feed in follower.feeds.cached(SHARED, seeded=True):
            made, key_of = (
                cached_lists(follower, feed, SHARED, size, subjects, repeat(stamp)),
                self._store.keys.lists_of(feed.name).of,
            )
            writes += [
                (key_of(item_id), stamp, cached) for item_id, cached in zip(item_ids, made, strict=True)
            ]
        self._store.lists.write(writes)
        self._written += len(item_ids)
