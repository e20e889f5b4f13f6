"""Lifetimes that Redis cannot keep by itself, because the data is in fields and not in keys."""

import time

from stream_rec.settings import Settings
from stream_rec.store import Store
from stream_rec.store.shards import revision_of

_SILENT_WORKER_SECONDS = 86400
_MIN_PARTITION_SECONDS = 30 * 86400  # forgetting a live topic's offsets would replay it


def expire(settings: Settings, store: Store) -> int:
    """Delete idle profiles and old bookkeeping. Returns the number of profiles deleted."""
    now = time.time()
    before = now - settings.privacy.idle_days * 86400
    deleted = 0
    for shard in range(len(store.shards)):
        for page in store.shards.scan(shard):
            idle = {user.decode(): p for user, p in page.items() if revision_of(p) < before * 1e6}
            deleted += _delete(store, shard, idle) if idle else 0
    store.shards.forget_erasures(before)
    store.progress.forget_partitions(min(before, now - _MIN_PARTITION_SECONDS), store.ledgers)
    beats = store.workers.read()
    store.workers.remove([name for name, beat in beats.items() if beat["at"] < now - _SILENT_WORKER_SECONDS])
    store.count({"expired": deleted})
    return deleted


def _delete(store: Store, shard: int, scanned: dict[str, bytes]) -> int:
    while True:
        [view] = store.shards.read({shard: list(scanned)})
        idle = [
            user for user, profile in zip(view.users, view.profiles, strict=True) if profile == scanned[user]
        ]
        commit = store.shards.begin(view)
        commit.remove(idle, [scanned[user] for user in idle])
        commit.queue(idle)  # a rank worker deletes the list, unless the user is back by then
        if store.commit([commit])[0]:
            return len(idle)
