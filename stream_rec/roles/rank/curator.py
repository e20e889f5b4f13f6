"""The upkeep that one rank worker does for all: trending, similar items, and taking out blocked items."""

import time

from stream_rec.engine.query import Query
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.live.follower import Follower
from stream_rec.live.lists import cached_list
from stream_rec.live.pacing import Every
from stream_rec.live.reranking import SIMILAR_BATCH, Reranking
from stream_rec.roles.rank.sweep import Sweeper
from stream_rec.schema.list_ids import SHARED
from stream_rec.settings import Settings
from stream_rec.store import Store

_LEASE_SECONDS = 4
_TRENDING_SECONDS = 0.2


class Curator:
    def __init__(self, settings: Settings, store: Store, follower: Follower) -> None:
        self._settings, self._store, self._follower = settings, store, follower
        self._lease = store.lease("curator", _LEASE_SECONDS)
        self._checkpoints = Checkpoints(settings, store)
        self._renewal, self._trending, self._pressure = Every(1), Every(_TRENDING_SECONDS), Every(2)
        self._reranking = Reranking(settings, store, follower, self._write_similar)
        self._sweeper = Sweeper(store, follower, self._write_similar)
        self._leading = False
        self._trending_revision, self._trending_until = -1, 0.0
        self._written = 0

    def keep_trending(self) -> None:
        if self._renewal.due():
            self._leading = self._lease.acquire()
        follower, now = self._follower, time.time()
        outdated = follower.revision != self._trending_revision or now >= self._trending_until
        if self._leading and outdated and self._trending.due():
            stamp = self._store.lists.stamp()
            listing = follower.engine.trending(Query(self._settings.lists.size), now)
            cached = cached_list(follower, listing, stamp, SHARED, "trending")
            self._store.lists.write([(self._store.keys.trending, stamp, cached)])
            self._trending_revision = follower.revision
            self._trending_until = min(listing.expires, now + self._settings.lists.max_age_seconds / 2)

    def work(self) -> bool:
        """Do a few milliseconds of upkeep. Returns whether there is more."""
        if not self._leading:
            return False
        # The trainer writes checkpoints. This is for when there is none, and ingest would otherwise stop.
        if self._pressure.due() and self._checkpoints.pressed():
            self._checkpoints.maintain(self._follower)
        return self._sweeper.work() | self._write_changed() | self._reranking.work()

    def take_count(self) -> int:
        """The similar-item lists written since the last call."""
        written, self._written = self._written, 0
        return written

    def resign(self) -> None:
        self._lease.release()

    def _write_changed(self) -> bool:
        if item_ids := self._follower.engine.take_changed(SIMILAR_BATCH):
            self._write_similar(item_ids)
        return bool(item_ids)

    def _write_similar(self, item_ids: list[str]) -> None:
        follower = self._follower
        stamp, key_of = self._store.lists.stamp(), self._store.keys.similar.of
        listings = follower.engine.similar_lists(item_ids, self._settings.lists.size, time.time())
        self._store.lists.write(
            [
                (key_of(item_id), stamp, cached_list(follower, listing, stamp, SHARED, "similar"))
                for item_id, listing in zip(item_ids, listings, strict=True)
            ]
        )
        self._written += len(item_ids)
