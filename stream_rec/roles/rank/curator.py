"""The upkeep that one rank worker does for all: trending, similar items, and taking out blocked items."""

import math
import time
from collections.abc import Iterator

from msgspec.structs import replace

from stream_rec.engine.query import Query
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.live.follower import Follower
from stream_rec.live.lists import cached_list
from stream_rec.live.pacing import Every
from stream_rec.live.reranking import Reranking
from stream_rec.schema.list_ids import SHARED, make_list_id
from stream_rec.schema.lists import CachedList
from stream_rec.settings import Settings
from stream_rec.store import Store

_LEASE_SECONDS = 4
_SIMILAR_BATCH = 24
_TRENDING_SECONDS = 0.2
_SETTLE_SECONDS = 1  # for every worker to hear of a block, so that none writes the item back behind a sweep


class Curator:
    def __init__(self, settings: Settings, store: Store, follower: Follower) -> None:
        self._settings, self._store, self._follower = settings, store, follower
        self._lease = store.lease("curator", _LEASE_SECONDS)
        self._checkpoints = Checkpoints(settings, store)
        self._renewal, self._trending, self._pressure = Every(1), Every(_TRENDING_SECONDS), Every(2)
        self._reranking = Reranking(settings, store, follower, self._write_similar, _SIMILAR_BATCH)
        self._leading = False
        self._trending_revision, self._trending_until = -1, 0.0
        self._sweep: Iterator[None] | None = None
        self._swept_blocks: str | None = None
        self._next_expiry = math.inf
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
        return self._sweep_some() | self._write_changed() | self._reranking.work()

    def take_count(self) -> int:
        """The similar-item lists written since the last call."""
        written, self._written = self._written, 0
        return written

    def resign(self) -> None:
        self._lease.release()

    def _write_changed(self) -> bool:
        if item_ids := self._follower.engine.take_changed(_SIMILAR_BATCH):
            self._write_similar(item_ids)
        return bool(item_ids)

    def _write_similar(self, item_ids: list[str]) -> None:
        follower = self._follower
        stamp, prefix = self._store.lists.stamp(), self._store.keys.similar_prefix
        listings = follower.engine.similar_lists(item_ids, self._settings.lists.size, time.time())
        self._store.lists.write(
            [
                (prefix + item_id, stamp, cached_list(follower, listing, stamp, SHARED, "similar"))
                for item_id, listing in zip(item_ids, listings, strict=True)
            ]
        )
        self._written += len(item_ids)

    def _sweep_some(self) -> bool:
        if self._sweep is None and (
            self._follower.blocks != self._swept_blocks or time.time() >= self._next_expiry
        ):
            self._sweep = self._sweep_all()
        if self._sweep is None:
            return False
        # A sweep that an outage ends has recorded nothing, and so starts again.
        sweep, self._sweep = self._sweep, None
        for _ in sweep:
            self._sweep = sweep
            break
        return True

    def _sweep_all(self) -> Iterator[None]:
        """Take hidden, expired and deleted items out of every cached list, a page at each step."""
        blocks, blocked, now = self._follower.blocks, self._follower.blocked, time.time()
        gone = {item_id for item_id, since in blocked.items() if since <= now}
        next_expiry = min((since for since in blocked.values() if since > now), default=math.inf)
        while gone and time.time() < now + _SETTLE_SECONDS:
            yield
        prefix = self._store.keys.user_prefix
        for keys in self._store.lists.scan() if gone else ():
            found = zip(keys, self._store.lists.read(keys), strict=True)
            hit = [(key, cached) for key, cached in found if cached and not gone.isdisjoint(cached.items)]
            self._store.lists.write(
                [(key, cached.v, _without(cached, gone)) for key, cached in hit], existing_only=True
            )
            self._store.queue.add(key.removeprefix(prefix) for key, _ in hit if key.startswith(prefix))
            yield
        self._swept_blocks, self._next_expiry = blocks, next_expiry


def _without(cached: CachedList, gone: set[str]) -> CachedList:
    kept = [at for at, item_id in enumerate(cached.items) if item_id not in gone]
    items, variant = [cached.items[at] for at in kept], cached.list_id.partition(".")[0]
    return replace(
        cached, items=items, scores=[cached.scores[at] for at in kept], list_id=make_list_id(variant, items)
    )
