"""Records that ingest could not use: how they are kept, listed and sent again."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

import msgspec

from stream_rec.kafka.json_topics import JsonTail, JsonWriter
from stream_rec.kafka.publisher import Publisher
from stream_rec.settings import Settings

# Base64 adds a third, and the letter must itself fit into a record.
MAX_VALUE_BYTES = 720_000
MAX_KEY_BYTES = 8192


@dataclass(frozen=True)
class DeadLetter:
    """A record that ingest could not use, and why."""

    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    reason: str
    code: str
    time: float


class Letter(msgspec.Struct, kw_only=True):
    """One record of the dead-letter topic. In JSON, `key` and `value` are base64, or null.

    `topic`, `partition`, `offset` and `timestamp` are the original record's, and `at` is when it was
    rejected, both in epoch seconds. `truncated` says that the key or the value was too long to keep whole.
    """

    version: int = 1
    at: float
    code: str
    reason: str
    topic: str
    partition: int
    offset: int
    timestamp: float
    key: bytes | None
    value: bytes | None
    truncated: bool = False


class DeadLetterWriter:
    """The `dead_letter` callback of an Ingestor: returns once Kafka has the letters."""

    def __init__(self, settings: Settings) -> None:
        self._topic = settings.topics.dead_letters
        self._writer = JsonWriter(settings)
        self._last_written: set[tuple[str, int, int, float]] = set()

    def __call__(self, rejected: list[DeadLetter]) -> None:
        now = time.time()
        origins = {(one.topic, one.partition, one.offset, one.time): one for one in rejected}
        letters = [
            Letter(
                at=now,
                code=one.code,
                reason=one.reason,
                topic=one.topic,
                partition=one.partition,
                offset=one.offset,
                timestamp=one.time,
                key=one.key and one.key[:MAX_KEY_BYTES],
                value=one.value and one.value[:MAX_VALUE_BYTES],
                truncated=len(one.key or b"") > MAX_KEY_BYTES or len(one.value or b"") > MAX_VALUE_BYTES,
            )
            for origin, one in origins.items()
            if origin not in self._last_written  # a batch is retried for as long as Redis refuses it
        ]
        self._writer.write(self._topic, letters)
        self._last_written = set(origins)


def read_letters(settings: Settings, last: int | None = None) -> Iterator[Letter]:
    """The dead letters that Kafka holds, or the `last` so many, oldest first.

    A worker that dies at the wrong moment writes a letter twice; it is listed once.
    """
    seen = set()
    with closing(JsonTail(settings, settings.topics.dead_letters, last)) as tail:
        for record in tail.backlog():
            try:
                letter = msgspec.convert(record, Letter)
            except msgspec.ValidationError:
                continue  # written by something else
            origin = (letter.topic, letter.partition, letter.offset, letter.timestamp)
            if origin not in seen:
                seen.add(origin)
                yield letter


def resend(settings: Settings, publisher: Publisher, letters: Iterable[Letter]) -> int:
    """Publish the original records again, with their own times. Returns how many, once they are processed.

    Left out: truncated letters, those from a topic that is no longer read, and further copies of a
    record, which an earlier resend leaves if it is rejected again.
    """
    by_topic: dict[str, dict[tuple[bytes | None, bytes | None, float], None]] = {}
    for letter in letters:
        if not letter.truncated and letter.topic in settings.input_topics:
            by_topic.setdefault(letter.topic, {})[letter.key, letter.value, letter.timestamp] = None
    return sum(publisher.publish(topic, records, wait=True) for topic, records in by_topic.items())
