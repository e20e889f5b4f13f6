"""Records that ingest could not use: how they are kept, listed and sent again."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import Any

import msgspec

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.json_topics import JsonTail, JsonWriter
from stream_rec.kafka.publisher import Publisher
from stream_rec.kafka.schemas import unframer
from stream_rec.settings import Settings
from stream_rec.sources.restating import restated
from stream_rec.sources.topics import Records
from stream_rec.store import Store, Unavailable
from stream_rec.store.letters import HeldLetters

# Base64 adds a third, and the letter must itself fit into a record.
MAX_VALUE_BYTES = 720_000
MAX_KEY_BYTES = 8192

_WRITE_SECONDS = 3.0  # the longest that good events wait for a letter
_RETRY_SECONDS = 2.0
_AT_ONCE = 256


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

    @property
    def origin(self) -> str:
        return f"{self.topic} {self.partition} {self.offset} {self.timestamp}"


class DeadLetterWriter:
    """The `dead_letter` callback of an Ingestor: returns once Kafka has the letters, or else Redis.

    `trouble` says why letters are held in Redis, until `keep_delivering` has passed them all on.
    """

    def __init__(self, settings: Settings, store: Store) -> None:
        self._topic = settings.topics.dead_letters
        self._writer = JsonWriter(settings, _WRITE_SECONDS)
        self._held = HeldLetters(store.connection, store.keys)
        self.trouble: str | None = None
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
        written = not letters or (not self.trouble and self._write(letters))
        if not written and not self._held.add({one.origin: msgspec.json.encode(one) for one in letters}):
            raise KafkaUnavailable(f"No more dead letters can be held. {self.trouble}")
        self._last_written = set(origins)

    def keep_delivering(self, stop: threading.Event) -> None:
        """Until `stop`, pass on to Kafka the letters that any worker has left in Redis."""
        while not stop.wait(_RETRY_SECONDS):
            with suppress(Unavailable):
                self._deliver()

    def _deliver(self) -> None:
        """The smallest go first, in ever smaller lots, so that one that is too large holds up no other."""
        names, lot = self._held.names(), _AT_ONCE
        while names:
            if self._write(map(msgspec.Raw, self._held.read(names[:lot]))):
                self._held.remove(names[:lot])
                names = names[lot:]
            elif not (lot := min(lot, len(names)) // 2):
                return
        self.trouble = None

    def _write(self, letters: Iterable[Letter | msgspec.Raw]) -> bool:
        try:
            self._writer.write(self._topic, letters)
        except StreamRecError as error:  # a missing topic too
            self.trouble = f"Dead letters are held in Redis until Kafka takes them. {error}"
            return False
        return True


def read_letters(settings: Settings, last: int | None = None) -> Iterator[Letter]:
    """The dead letters that Kafka holds, or the `last` so many, oldest first, and then those held in Redis.

    A worker that dies at the wrong moment writes a letter twice; it is listed once.
    """
    held = _held_letters(settings)  # first, or one that moves to Kafka meanwhile would be missed
    seen = set()
    with closing(JsonTail(settings, settings.topics.dead_letters, last)) as tail:
        for record in chain(tail.backlog(), held[-last:] if last else held):
            try:
                letter = msgspec.convert(record, Letter)
            except msgspec.ValidationError:
                continue  # written by something else
            if letter.origin not in seen:
                seen.add(letter.origin)
                yield letter


def _held_letters(settings: Settings) -> list[dict[str, Any]]:
    if not settings.redis:
        return []
    with closing(Store(settings)) as store:
        held = HeldLetters(store.connection, store.keys)
        letters = map(msgspec.json.decode, held.read(held.names()))
        return sorted(letters, key=itemgetter("at", "offset"))


def resend(settings: Settings, publisher: Publisher, letters: Iterable[Letter]) -> int:
    """Publish the original records again, with their own times. Returns how many, once they are processed.

    Left out: truncated letters, those from a topic that is no longer read, and further copies of a
    record, which an earlier resend leaves if it is rejected again. Letters from a source are mapped, and go
    to our own topics: other consumers of the source must not see its records twice.
    """
    by_topic: dict[str, dict[tuple[bytes | None, bytes | None, float], None]] = {}
    for letter in letters:
        if not letter.truncated and letter.topic in settings.input_topics:
            by_topic.setdefault(letter.topic, {})[letter.key, letter.value, letter.timestamp] = None
    sent = 0
    for topic, records in by_topic.items():
        if topic in settings.sources:
            keys, values, times = zip(*records, strict=True)
            ours = restated(settings, topic, Records(values, keys, times), unframer(settings.kafka_options))
            sent += publisher.publish(getattr(settings.topics, settings.target_of(topic)), ours, wait=True)
        else:
            sent += publisher.publish(topic, records, wait=True)
    return sent
