"""Write and follow the output topics, whose records are JSON objects."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from confluent_kafka import KafkaError, Message, TopicPartition

from stream_rec.kafka.clients import KafkaUnavailable, reader
from stream_rec.kafka.sender import Sender
from stream_rec.kafka.topics import Admin
from stream_rec.settings import Settings

_decode = msgspec.json.Decoder(dict[str, Any]).decode


class JsonWriter:
    """Thread-safe. A topic is created, if need be, before the first write to it."""

    def __init__(self, settings: Settings, timeout: float | None = None) -> None:
        self._admin = Admin(settings, timeout)
        self._sender = Sender(settings, timeout)
        self._existing: set[str] = set()

    def write(self, topic: str, objects: Iterable[Any]) -> None:
        """Return once Kafka has the objects (dicts, dataclasses or structs), or raise KafkaUnavailable."""
        if topic not in self._existing:
            self._existing.update(self._admin.ensure([topic]))
        try:
            # One key for all keeps them in order, however many partitions the topic was given.
            self._sender.send(topic, [(topic.encode(), msgspec.json.encode(one)) for one in objects])
        except KafkaUnavailable:
            self._existing.discard(topic)
            raise


class JsonTail:
    """Follows a topic from its last `backlog` records a partition, or with None from its start.

    It joins no group and commits nothing. Records that are not JSON objects are passed over.
    """

    def __init__(self, settings: Settings, topic: str, backlog: int | None = 0) -> None:
        self._topic = topic
        self._timeout = settings.kafka_options.timeout_seconds
        admin = Admin(settings)
        partitions = admin.ensure([topic])[topic].partitions
        starts, ends = admin.starts(partitions), admin.ends(partitions)
        if backlog is not None:
            starts = {one: max(starts[one], ends[one] - backlog) for one in partitions}
        self._unread = {one.partition: ends[one] for one in partitions if starts[one] < ends[one]}
        self._consumer = reader(settings, "earliest")
        self._consumer.assign([TopicPartition(*one, offset) for one, offset in starts.items()])

    def poll(self, timeout: float = 1.0) -> list[dict[str, Any]]:
        """What has arrived, oldest first. Waits up to `timeout` seconds if there is nothing."""
        deadline = time.monotonic() + timeout
        while True:
            first = self._consumer.poll(max(0.0, deadline - time.monotonic()))
            objects = (
                list(self._objects([first, *self._consumer.consume(1000, 0)])) if first is not None else []
            )
            if objects or time.monotonic() >= deadline:
                return objects

    def backlog(self) -> Iterator[dict[str, Any]]:
        """Read up to where the topic ended when this tail was opened, and perhaps a little further."""
        heard_at = time.monotonic()
        while self._unread:
            if objects := self.poll(0.05):
                yield from objects
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > self._timeout:
                raise KafkaUnavailable(f"Kafka stopped answering while {self._topic} was being read.")

    def close(self) -> None:
        self._consumer.close()

    def _objects(self, messages: list[Message]) -> Iterator[dict[str, Any]]:
        for message in messages:
            partition, offset, error = message.partition() or 0, message.offset() or 0, message.error()
            at_end = error is not None and error.code() == KafkaError._PARTITION_EOF
            if at_end or (error is None and offset + 1 >= self._unread.get(partition, 0)):
                self._unread.pop(partition, None)
            if error is None:
                try:
                    yield _decode(message.value() or b"")
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    continue
