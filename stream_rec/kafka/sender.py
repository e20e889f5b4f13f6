"""Hand records to Kafka and wait until it has them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, TypeAlias

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import ConnectionErrors, new_client
from stream_rec.kafka.topics import Admin, Partition
from stream_rec.settings import Settings

# Key and value, and optionally the record's time in epoch seconds.
Record: TypeAlias = tuple[bytes | None, bytes | None] | tuple[bytes | None, bytes | None, float]

MAX_RECORD_BYTES = 999_000  # under the limit of a broker with default settings


class RecordTooLarge(StreamRecError):
    """Kafka would never take this record."""


def size_of(record: Record) -> int:
    return len(record[0] or b"") + len(record[1] or b"")


class Sender:
    """A thread-safe producer that partitions by key as the Java client does."""

    def __init__(self, settings: Settings, timeout: float | None = None) -> None:
        timeout = timeout or settings.kafka_options.timeout_seconds
        self._settings, self._errors = settings, ConnectionErrors(settings)
        config = {
            "partitioner": "murmur2_random",
            "enable.idempotence": True,
            "compression.type": "lz4",
            # `send` ends with a flush, so this delay only serves to fill batches.
            "linger.ms": 50,
            "message.timeout.ms": max(100, int(timeout * 1000)),
            # A write to a silent broker holds up its partition, new leader or not, until it is given up.
            "socket.timeout.ms": max(1000, int(settings.kafka_options.timeout_seconds * 1000)),
            "queue.buffering.max.messages": 0,
        }
        self._new_producer = partial(new_client, Producer, settings, self._errors, config)
        self._producer = self._new_producer()

    def send(self, topic: str, records: Sequence[Record]) -> dict[int, int]:
        """Return, for each partition written to, an offset that is past the last of these records.

        After KafkaUnavailable, any of the records may or may not have been written.
        """
        last: dict[Any, int | None] = {}
        outcomes: list[KafkaError | None] = []

        def delivered(error: KafkaError | None, message: Message) -> None:
            if error is None:
                last[message.partition()] = message.offset()
            outcomes.append(error)

        producer = self._producer
        try:
            for key, value, *time in records:
                stamp = max(0, round(time[0] * 1000)) if time else 0
                producer.produce(topic, value, key, on_delivery=delivered, timestamp=stamp)
        except KafkaException as error:
            if error.args[0].code() == KafkaError._FATAL:  # an idempotent producer that lost its place
                self._producer = self._new_producer()
            raise self._errors.unavailable(f"write to {topic}", error.args[0]) from None
        while len(outcomes) < len(records):
            producer.flush(0.005)  # briefly, since a flush also waits for other threads' records
        if failure := next((error for error in outcomes if error is not None), None):
            timed_out = failure.code() == KafkaError._MSG_TIMED_OUT
            hint = _weakest_partition(producer, topic) if timed_out else ""
            raise self._errors.unavailable(f"write to {topic}{hint}", failure)
        # A batch whose answer was lost is confirmed by the success of the next one, with no offset.
        unknown = [Partition(topic, number) for number, offset in last.items() if offset is None]
        ends = self._admin.ends(unknown, committed=False) if unknown else {}
        return {
            number: ends[Partition(topic, number)] if offset is None else offset + 1
            for number, offset in last.items()
        }

    @cached_property
    def _admin(self) -> Admin:
        return Admin(self._settings)


def _weakest_partition(producer: Producer, topic: str) -> str:
    """librdkafka reports only a timeout when a partition lacks a leader or replicas."""
    with suppress(KafkaException):
        partitions = producer.list_topics(topic, 0.5).topics[topic].partitions.values()
        for one in sorted(partitions, key=lambda one: (one.leader >= 0, len(one.isrs))):
            if one.leader < 0:
                return f", whose partition {one.id} has no leader"
            if len(one.isrs) < len(one.replicas):
                return (
                    f", whose partition {one.id} has {len(one.isrs)} of {len(one.replicas)} replicas in sync"
                )
    return ""
