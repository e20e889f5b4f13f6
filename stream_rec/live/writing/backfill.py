"""`import`: history goes through the same writer as live events, without Kafka."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from stream_rec.live.writing.marks import Marks
from stream_rec.live.writing.profiles import ProfileWriter
from stream_rec.schema.events import EventBatch, Rejection
from stream_rec.settings import Settings
from stream_rec.store import Store

_BATCH = 20_000


def backfill(
    settings: Settings,
    store: Store,
    batch: EventBatch,
    rejected_codes: Sequence[str] = (),
    on_progress: Callable[[int], None] = lambda done: None,
) -> dict[str, int]:
    """Apply events in their order. Returns how many were `applied`, `duplicate` and `rejected`."""
    writer = ProfileWriter(settings, store, Marks(store), on_backlog=lambda: _make_room(settings, store))
    totals = Counter({"applied": 0, "duplicate": 0, "rejected": 0})
    rejections = [Rejection(0, code, "") for code in rejected_codes]
    for start in range(0, max(len(batch), 1), _BATCH):
        end = min(start + _BATCH, len(batch))
        written = writer.write(batch.take(np.arange(start, end)), [] if start else rejections, None)
        store.progress.announce({}, written.shards)
        for name, count in written.counts.items():
            totals[name.partition(":")[0]] += count
        on_progress(end)
    return {name: totals[name] for name in ("applied", "duplicate", "rejected")}


def _make_room(settings: Settings, store: Store) -> None:
    from stream_rec.live.checkpoints import Checkpoints  # brings in the engine, which few imports need

    checkpoints = Checkpoints(settings, store)
    checkpoints.write()
    checkpoints.trim()
