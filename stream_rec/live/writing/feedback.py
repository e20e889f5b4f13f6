"""What events say about the lists: responses to served lists, and live accuracy.

Both are counted in the commits of the events themselves, so each event counts once here too.
"""

import math
import random
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import pairwise, product
from typing import Any

import numpy as np

from stream_rec.live.writing.attribution import places
from stream_rec.schema.events import EventBatch
from stream_rec.schema.list_ids import SHARED
from stream_rec.schema.responses import MEASURES, Axis, counted_feeds, total_name
from stream_rec.settings import Settings
from stream_rec.signals.merge import COMPLETED, DISCOVERED, FLAGGED, OPENED
from stream_rec.signals.records import IMPRESSION, SKIP
from stream_rec.store import Store
from stream_rec.store.feedback import Responses, add_up, count_responses
from stream_rec.store.shards import ShardCommit

MAX_POSITION = 50  # later and unknown positions are counted together, as position 0
GROUPS = 32  # of users, at least, over all shards. Groups are independent, as events of one user are not
SAMPLES_PER_SECOND = 200  # for live accuracy, in each ingest worker
TOP = 10
_PACKED_COMMITS = 32  # to a shard, before their counts are added up


def group_of(hashes: np.ndarray, shards: int) -> np.ndarray:
    """Each user's group within their shard, from the part of their hash that did not pick the shard."""
    return hashes // shards % _groups_in_each(shards)


def _groups_in_each(shards: int) -> int:
    return math.ceil(GROUPS / shards)


class Feedback:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._variants = [*settings.experiment.rankings(settings.ranking), SHARED]
        self._feeds = sorted(counted_feeds(settings.feeds))
        self._groups = _groups_in_each(len(store.shards))
        cells: list[tuple[Axis, int, str]] = [("p", position, "") for position in range(MAX_POSITION + 1)]
        cells += [("g", group, feed) for feed in ("", *self._feeds) for group in range(self._groups)]
        self._cells = len(cells)
        names = [
            total_name(variant, axis, number, measure, feed)
            for variant, (axis, number, feed), measure in product(self._variants, cells, MEASURES)
        ]
        self._names, self._packed = np.array(names, object), Counter[str]()  # commits, by key
        self._allowance, self._allowed_at = float(SAMPLES_PER_SECOND), time.monotonic()

    def responses(
        self, batch: EventBatch, rows: np.ndarray, hashes: np.ndarray, outcomes: np.ndarray
    ) -> dict[int, Responses]:
        """By shard, what these rows of the batch add to each click-through total. `hashes` are their users'.

        A viewing is one click and at most one completion, however many events report it. A list id that names
        no feed in the settings counts under none, so that events cannot add fields without limit.
        """
        if not any(batch.list_ids):
            return {}
        list_ids: list[Any] = batch.list_ids if all(batch.list_ids) else [one or "" for one in batch.list_ids]
        variants, positions, feeds = places(list_ids, batch.items, self._variants, self._feeds)[:, rows]
        positions[positions > MAX_POSITION] = 0
        shards, groups = hashes % len(self._store.shards), group_of(hashes, len(self._store.shards))
        groups += MAX_POSITION + 1 + (feeds + 1) * self._groups
        kinds, counted = batch.kinds[rows], (variants >= 0) & (outcomes != 0) & (outcomes & FLAGGED == 0)
        happened = (kinds == IMPRESSION, outcomes & OPENED != 0, outcomes & COMPLETED != 0, kinds == SKIP)
        measures, events = np.nonzero(np.array(happened) & counted)
        # Number each (shard, variant, cell, measure), so that within a shard it is a place in `_names`.
        bases = (shards * len(self._variants) + variants)[events] * self._cells
        fields = np.concatenate(
            [(bases + cells[events]) * len(MEASURES) + measures for cells in (positions, groups)]
        )
        totals = np.bincount(fields)
        used = np.flatnonzero(totals)
        names, counts = self._names[used % len(self._names)].tolist(), totals[used].tolist()
        bounds = used.searchsorted(np.arange(len(self._store.shards) + 1) * len(self._names)).tolist()
        return {
            shard: Responses(names[a:b], counts[a:b])
            for shard, (a, b) in enumerate(pairwise(bounds))
            if a < b
        }

    def record(self, commit: ShardCommit, responses: Responses) -> None:
        key = commit.keys.feedback(self._settings.experiment.name)
        if self._packed[key] == _PACKED_COMMITS:
            add_up(self._store.connection, key)
            self._packed[key] = 0
        self._packed[key] += 1
        count_responses(commit, key, responses, self._settings.privacy.idle_days * 86400)

    def sample_accuracy(
        self,
        batch: EventBatch,
        rows: np.ndarray,
        shards: np.ndarray,
        outcomes: np.ndarray,
        counts: Mapping[int, defaultdict[str, int]],
    ) -> None:
        """Check a sample of first positive events against the lists cached before them. Adds to `counts`."""
        now = time.monotonic()
        self._allowance = min(
            self._allowance + (now - self._allowed_at) * SAMPLES_PER_SECOND, SAMPLES_PER_SECOND
        )
        self._allowed_at = now
        if self._allowance < SAMPLES_PER_SECOND / 10:  # each read costs a round trip, so few and larger ones
            return
        candidates = np.flatnonzero(outcomes & DISCOVERED)
        sample = candidates[random.sample(range(len(candidates)), min(len(candidates), int(self._allowance)))]
        if not len(sample):
            return
        self._allowance -= len(sample)
        keys, picked = self._store.keys, rows[sample].tolist()
        user_keys = [keys.users.of(self._settings.stored_id(batch.users[row])) for row in picked]
        trending, *lists = self._store.lists.read([keys.trending, *user_keys])
        fallback = trending.items[:TOP] if trending else []
        for row, shard, cached in zip(picked, shards[sample].tolist(), lists, strict=True):
            counts[shard]["live_samples"] += 1
            counts[shard]["live_hits"] += batch.items[row] in (cached.items[:TOP] if cached else fallback)
            counts[shard]["live_trending_hits"] += batch.items[row] in fallback
