"""Publish events, items and user changes, and know when Redis has them."""

import time
from collections.abc import Callable, Iterable, Iterator

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.sender import MAX_RECORD_BYTES, Record, RecordTooLarge, Sender, size_of
from stream_rec.kafka.topics import Admin, TopicInfo
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable, server

_ROUND_BYTES = 2**20


class NotApplied(StreamRecError):
    """Kafka took records, but Redis is not known to have them. Sending them again is safe."""


class Publisher:
    """Thread-safe, and meant to be kept: the first call opens the connections.

    `patience` is how many seconds Kafka may be silent, or ingest stand still, before a call gives up.
    """

    def __init__(self, settings: Settings, store: Store, patience: float | None = None) -> None:
        self._settings, self._store = settings, store
        self._patience = patience or settings.kafka_options.timeout_seconds
        self._admin = Admin(settings)
        self._sender = Sender(settings, self._patience)

    def publish(
        self,
        topic: str,
        records: Iterable[Record],
        wait: bool,
        on_progress: Callable[[int], None] | None = None,
    ) -> int:
        """Send `(key, value)` records, in order, to one of the input topics. Returns how many.

        Returns once Kafka has them or, with `wait`, once ingest has applied them. On the embedded
        broker it always waits, so that on one machine every write can be read back at once.
        `on_progress` is given the number sent so far. Raises KafkaUnavailable, NotApplied,
        RecordTooLarge or the store's Unavailable; the records before the failure may have been applied.
        """
        info = self._admin.ensure([topic])[topic]
        wait = wait or self._settings.embedded_broker
        lost_before = self._lost() if wait else 0
        ends: dict[int, int] = {}
        count = 0
        for batch in _rounds(records):
            ends |= self._send(topic, batch)
            count += len(batch)
            if on_progress:
                on_progress(count)
        if wait and ends:
            self._wait_until_applied(info, ends)
            if self._lost() > lost_before:
                raise NotApplied(
                    "Kafka dropped records before ingest read them, maybe these. Send them again."
                )
        return count

    def _send(self, topic: str, batch: list[Record]) -> dict[int, int]:
        try:
            return self._sender.send(topic, batch)
        except KafkaUnavailable as error:
            if not self._settings.embedded_broker:
                raise
            server.require_writable(self._store.connection)
            raise KafkaUnavailable(
                f"{error}. The embedded broker waits while ingest is far behind or its disk is full."
            ) from None

    def _lost(self) -> int:
        return self._store.counters().get("lost", 0)

    def _wait_until_applied(self, topic: TopicInfo, ends: dict[int, int]) -> None:
        began = moved_at = time.monotonic()
        last_behind = None
        while True:
            outage = None
            try:
                marks = self._store.progress.read()
            except Unavailable as error:
                outage = error
            else:
                behind = sum(
                    max(0, end - marks.get(topic.partition_id(p, marks), 0)) for p, end in ends.items()
                )
                if not behind:
                    return
                if behind != last_behind:
                    last_behind, moved_at = behind, time.monotonic()
            now = time.monotonic()
            if now - moved_at > self._patience:
                server.require_writable(self._store.connection)  # if not, ingest is not to blame
                raise outage or NotApplied(
                    f"Kafka has the records, but ingest has not moved for {self._patience:g} s. "
                    "Check that an ingest worker is running with the same namespace and Redis."
                )
            time.sleep(min(0.05, 0.002 + (now - began) / 8))


def _rounds(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Split the records into runs of about a megabyte."""
    batch: list[Record] = []
    total = 0
    for record in records:
        size = size_of(record)
        if size > MAX_RECORD_BYTES:
            raise RecordTooLarge(f"A record of {size:,} bytes is over Kafka's limit of {MAX_RECORD_BYTES:,}.")
        batch.append(record)
        total += size
        if total >= _ROUND_BYTES:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
