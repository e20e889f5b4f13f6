"""Publish events, and learn how many of them ingest rejected."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

from stream_rec.errors import StreamRecError
from stream_rec.kafka.dead_letters import MAX_VALUE_BYTES, read_letters
from stream_rec.kafka.publisher import Publisher
from stream_rec.kafka.sender import Record
from stream_rec.settings import Settings
from stream_rec.store import Store


def send_events(
    settings: Settings,
    store: Store,
    publisher: Publisher,
    topic: str,
    records: Callable[[], Iterable[Record]],
    on_progress: Callable[[int], None] | None = None,
) -> dict[str, int]:
    """Returns how many were `accepted` and `rejected`, once ingest has dealt with all of `records()`.

    Ingest counts the rejections of all producers together, so the dead letters of others are taken off.
    Where those cannot be read, `rejected` errs on the high side.
    """
    began, before = time.time(), store.counters()["rejected"]
    sent = publisher.publish(topic, records(), True, on_progress)
    rejected = max(store.counters()["rejected"] - before, 0)
    if rejected:
        letters: Counter[tuple[str, bytes]] = Counter()
        with suppress(StreamRecError):
            recent = (one for one in read_letters(settings, rejected) if one.at >= began)
            letters.update((one.topic, one.value or b"") for one in recent)
        ours = ((topic, (record[1] or b"")[:MAX_VALUE_BYTES]) for record in records())
        others = letters - Counter(one for one in ours if one in letters)
        rejected = min(max(rejected - others.total(), 0), sent)
    return {"accepted": sent - rejected, "rejected": rejected}
