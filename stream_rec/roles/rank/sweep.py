"""Take hidden, expired and deleted items out of the cached lists, and let those shown again back in."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import compress

from msgspec.structs import replace

from stream_rec.engine.query import Query
from stream_rec.live.follower import Follower
from stream_rec.live.reranking import rank_again
from stream_rec.schema.list_ids import relisted
from stream_rec.schema.lists import CachedList
from stream_rec.store import Store

_SETTLE_SECONDS = 1  # for every worker to hear of a change, so that none undoes the sweep behind it
_NOTE = "swept"


class Sweeper:
    """For the one rank worker that does the upkeep. `write_similar` rewrites the lists of a few items."""

    def __init__(self, store: Store, follower: Follower, write_similar: Callable[[list[str]], None]) -> None:
        self._store, self._follower, self._write_similar = store, follower, write_similar
        self._steps: Iterator[bool] | None = None
        self._blocks: str | None = None  # the catalogue's value at the last sweep
        self._next_expiry = math.inf
        self._gone: dict[str, float] = {}  # as of the last sweep, each with a time when it was still shown
        self._purges = 0  # the catalogue's count at the last sweep
        self._calm_at = 0.0  # when there was last nothing to sweep

    def work(self) -> bool:
        """Do a few milliseconds of it. Returns whether there is more."""
        if self._steps is None and self._follower.blocks == self._blocks and time.time() < self._next_expiry:
            self._calm_at = time.time()
            return False
        # A sweep that an outage ends has recorded nothing, and so starts again.
        steps, self._steps = self._steps or self._sweep(), None
        if next(steps, False):
            self._steps = steps
        return True

    def _sweep(self) -> Iterator[bool]:
        store, follower, now = self._store, self._follower, time.time()
        blocks, blocked = follower.blocks, follower.engine.catalogue.blocked
        purges = follower.engine.catalogue.purges
        gone = {item: self._gone.get(item, self._calm_at) for item, since in blocked.items() if since <= now}
        next_expiry = min((since for since in blocked.values() if since > now), default=math.inf)
        # Any list that was ranked while an item was away may lack it.
        back = [at for item, at in self._gone.items() if item not in gone and follower.engine.item(item)]
        if self._blocks is None and store.note(_NOTE) not in (None, blocks):
            back.append(0.0)  # what changed while no worker did the upkeep is not known
        lacking_since = min(back, default=math.inf) - _SETTLE_SECONDS
        # An item may have been deleted and purged since the last sweep, and is then in no record of blocks.
        due = gone or back or purges != self._purges

        while due and time.time() < now + _SETTLE_SECONDS:
            yield True
        for keys in store.lists.scan() if due else ():
            found = [pair for pair in zip(keys, store.lists.read(keys), strict=True) if pair[1]]
            items = list({item for _, cached in found if cached for item in cached.items})
            out = set(items).difference(compress(items, follower.engine.allowed(items, Query(), now)))
            hit = {key: cached for key, cached in found if cached and not out.isdisjoint(cached.items)}
            store.lists.write(
                [(key, one.v, _without(one, out)) for key, one in hit.items()], existing_only=True
            )
            lacking = (key for key, one in found if one and one.at >= lacking_since and one.blocks != blocks)
            yield from rank_again(store, list({*hit, *lacking}), self._write_similar)
        store.set_note(_NOTE, blocks)
        self._blocks, self._next_expiry, self._gone, self._purges = blocks, next_expiry, gone, purges


def _without(cached: CachedList, out: set[str]) -> CachedList:
    kept = [at for at, item_id in enumerate(cached.items) if item_id not in out]
    items = [cached.items[at] for at in kept]
    return replace(
        cached,
        items=items,
        scores=[cached.scores[at] for at in kept],
        list_id=relisted(cached.list_id, items),
    )
