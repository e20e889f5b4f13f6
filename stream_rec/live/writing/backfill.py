"""`import`: history goes through the same writer as live events, without Kafka."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from stream_rec.live.writing.marks import Marks
from stream_rec.live.writing.profiles import ProfileWriter, Routed
from stream_rec.schema.events import EventBatch, Rejection
from stream_rec.settings import Settings
from stream_rec.sources.ahead import ahead
from stream_rec.store import Store, server

_BATCH = 20_000
_OUTCOMES = ("applied", "duplicate", "rejected", "ignored")


def backfill(
    settings: Settings,
    store: Store,
    events: EventBatch | Iterable[EventBatch],
    rejected_codes: Iterable[str] = (),
    on_progress: Callable[[int], None] = lambda done: None,
) -> dict[str, int]:
    """Apply events in their order. Returns how many were `applied`, `duplicate`, `rejected` and, if any
    were, `ignored`."""
    writer = ProfileWriter(settings, store, Marks(store), on_backlog=lambda: _make_room(settings, store))
    totals = Counter({"applied": 0, "duplicate": 0, "rejected": 0})

    def parts() -> Iterator[Routed]:
        codes = iter(rejected_codes)
        while rejections := [Rejection(0, code, "") for code in islice(codes, _BATCH)]:
            yield writer.route(EventBatch.empty(), rejections, None)
        for batch in [events] if isinstance(events, EventBatch) else events:
            for start in range(0, len(batch), _BATCH):
                yield writer.route(batch.span(start, start + _BATCH), [], None)

    done = 0
    for routed in ahead(parts()):
        written = writer.commit(routed)
        store.progress.announce({}, written.shards)
        for name, count in written.counts.items():
            if (outcome := name.partition(":")[0]) in _OUTCOMES:
                totals[outcome] += count
        on_progress(done := done + len(routed.batch))
    server.require_writable(store.connection)  # Redis answers a write before it finds its disk full
    return dict(totals)


def _make_room(settings: Settings, store: Store) -> None:
    from stream_rec.live.checkpoints import Checkpoints  # brings in the engine, which few imports need

    checkpoints = Checkpoints(settings, store)
    checkpoints.write()
    checkpoints.trim()
