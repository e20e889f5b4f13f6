"""Lifetimes that Redis cannot keep by itself, because the data is in fields and not in keys."""

import time
from itertools import compress

import numpy as np

from stream_rec.live.writing.editor import Editor, Opened
from stream_rec.schema.accounts import Account
from stream_rec.schema.profiles import revision_of
from stream_rec.schema.responses import counted_feeds
from stream_rec.settings import Settings
from stream_rec.signals.merge import Merged, remove
from stream_rec.signals.weights import SignalTable
from stream_rec.store import Store
from stream_rec.store.feedback import forget_feeds

_SILENT_WORKER_SECONDS = 86400
_MIN_PARTITION_SECONDS = 30 * 86400  # forgetting a live topic's offsets would replay it


def expire(settings: Settings, store: Store) -> int:
    """Delete idle profiles and old bookkeeping. Returns the number of profiles deleted."""
    now = time.time()
    before = now - settings.privacy.idle_days * 86400
    editor, table, idle = Editor(store), SignalTable.of(settings.signals), set[str]()

    def clear(opened: Opened) -> Merged:
        """A rank worker deletes each list, unless its user is back by then."""
        written = opened.profiles.headers["written"]
        expired = (written > 0) & (written < before * 1e6)
        idle.difference_update(opened.users)
        idle.update(compress(opened.users, expired))
        opened.profiles.headers["horizon"][expired] = 0
        for user in np.flatnonzero(expired).tolist():
            opened.accounts[user] = Account()
            opened.edited.add(user)
        return remove(opened.profiles, expired[opened.profiles.owners], table)

    deleted = 0
    for shard in range(len(store.shards)):
        for page in store.shards.scan_heads(shard):
            users = [user.decode() for user, head in page.items() if revision_of(head) < before * 1e6]
            editor.edit(users, clear, urgent=False)
            deleted += len(idle)
            idle.clear()
    store.shards.forget_erasures(before)
    forget_feeds(store.connection, store.shards.keys, settings.experiment.name, counted_feeds(settings.feeds))
    store.progress.forget_partitions(min(before, now - _MIN_PARTITION_SECONDS), store.ledgers)
    beats = store.workers.read()
    store.workers.remove([name for name, beat in beats.items() if beat["at"] < now - _SILENT_WORKER_SECONDS])
    store.count({"expired": deleted})
    return deleted
