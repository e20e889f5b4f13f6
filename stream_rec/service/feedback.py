"""What events say about the lists: responses to served lists, and live accuracy.

Both are counted in the commits of the events themselves, so each event counts once here too.
"""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from stream_rec.events import EventBatch
from stream_rec.ids import user_digest
from stream_rec.service.list_ids import SHARED, read_list_id
from stream_rec.settings import Settings
from stream_rec.signals.merge import COMPLETED, DISCOVERED, FLAGGED, OPENED
from stream_rec.signals.records import IMPRESSION, SKIP
from stream_rec.store import Store
from stream_rec.store.shards import ShardCommit

MAX_POSITION = 50  # later and unknown positions are counted together, as position 0
GROUPS = 4  # of users in each shard. Groups are independent, as events of one user are not
SAMPLES_PER_SECOND = 200  # for live accuracy, in each ingest worker
TOP = 10
_GROUP = 2  # the purpose of the hash that picks a user's group


class Feedback:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._variants = {*settings.experiment.rankings(settings.ranking), SHARED}
        self._allowance, self._allowed_at = float(SAMPLES_PER_SECOND), time.monotonic()

    def responses(
        self, batch: EventBatch, rows: np.ndarray, shards: np.ndarray, outcomes: np.ndarray
    ) -> dict[int, Counter[str]]:
        """By shard, counts named `<variant>|p<position>|<measure>` and `<variant>|g<group>|<measure>`.

        A viewing is one click and at most one completion, however many events report it.
        """
        counts: dict[int, Counter[str]] = defaultdict(Counter)
        if not any(batch.list_ids):
            return counts
        columns = (rows, shards, outcomes, batch.kinds[rows])
        for row, shard, outcome, kind in zip(*(column.tolist() for column in columns), strict=True):
            list_id = batch.list_ids[row]
            if not list_id or not outcome or outcome & FLAGGED:
                continue
            variant, position = read_list_id(list_id, batch.items[row])
            if variant not in self._variants:
                continue
            group = user_digest(batch.users[row], _GROUP) % GROUPS
            for measure, happened in (
                ("impressions", kind == IMPRESSION),
                ("clicks", outcome & OPENED),
                ("completions", outcome & COMPLETED),
                ("skips", kind == SKIP),
            ):
                if happened:
                    counts[shard][f"{variant}|p{position if position <= MAX_POSITION else 0}|{measure}"] += 1
                    counts[shard][f"{variant}|g{group}|{measure}"] += 1
        return counts

    def record(self, commit: ShardCommit, counts: Mapping[str, int]) -> None:
        commit.count_feedback(
            self._settings.experiment.name, counts, self._settings.privacy.idle_days * 86400
        )

    def sample_accuracy(
        self,
        batch: EventBatch,
        rows: np.ndarray,
        shards: np.ndarray,
        outcomes: np.ndarray,
        counts: Mapping[int, Counter[str]],
    ) -> None:
        """Check a sample of first positive events against the lists cached before them. Adds to `counts`."""
        now = time.monotonic()
        self._allowance = min(
            self._allowance + (now - self._allowed_at) * SAMPLES_PER_SECOND, SAMPLES_PER_SECOND
        )
        self._allowed_at = now
        candidates = np.flatnonzero(outcomes & DISCOVERED)
        sample = candidates[random.sample(range(len(candidates)), min(len(candidates), int(self._allowance)))]
        if not len(sample):
            return
        self._allowance -= len(sample)
        keys, picked = self._store.keys, rows[sample].tolist()
        user_keys = [keys.user_prefix + self._settings.stored_id(batch.users[row]) for row in picked]
        trending, *lists = self._store.lists.read([keys.trending, *user_keys])
        fallback = trending.items[:TOP] if trending else []
        for row, shard, cached in zip(picked, shards[sample].tolist(), lists, strict=True):
            counts[shard]["live_samples"] += 1
            counts[shard]["live_hits"] += batch.items[row] in (cached.items[:TOP] if cached else fallback)
            counts[shard]["live_trending_hits"] += batch.items[row] in fallback
