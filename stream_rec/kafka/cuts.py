"""Notice that Kafka has cut a log back, as after an unclean election, and now uses its offsets again."""

import time
import zlib
from collections.abc import Mapping
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import KafkaError, Message, TopicPartition

from stream_rec.kafka.clients import KafkaUnavailable, reader
from stream_rec.kafka.topics import Admin, Partition
from stream_rec.settings import Settings


class Witness(NamedTuple):
    """A record that was read. If another now has its offset, the log was cut back and has grown again."""

    offset: int
    timestamp: int
    checksum: int

    @classmethod
    def of(cls, offset: int, timestamp: int | None, value: bytes | None) -> "Witness":
        return cls(offset, max(timestamp or 0, 0), zlib.crc32(value or b""))


def cut_back(
    admin: Admin, marks: Mapping[Partition, int], witnesses: Mapping[Partition, Witness]
) -> set[Partition]:
    """The partitions that end before their mark, or no longer hold their witness at its offset."""
    ends = admin.ends(marks, committed=False)
    # A new leader can understate its end for a moment, so only a refused fetch is taken as proof.
    suspects = {one: mark for one, mark in marks.items() if mark > ends[one]}
    cut = {one for one, answer in _read(admin.settings, suspects).items() if _out_of_range(answer)}
    offsets = {one: witness.offset for one, witness in witnesses.items() if one not in cut}
    for one, answer in _read(admin.settings, offsets).items():
        # If retention or compaction has removed the witness, nothing can be told.
        still_held = answer.error() is None and answer.offset() == offsets[one]
        if still_held and Witness.of(offsets[one], answer.timestamp()[1], answer.value()) != witnesses[one]:
            cut.add(one)
    return cut


def _out_of_range(answer: Message) -> bool:
    return (error := answer.error()) is not None and error.code() == KafkaError._AUTO_OFFSET_RESET


def _read(settings: Settings, offsets: Mapping[Partition, int]) -> dict[Partition, Message]:
    """For each partition the first record from its offset on, or word that there is none."""
    answers: dict[Partition, Message] = {}
    if not offsets:
        return answers
    with closing(reader(settings, "error", committed=False)) as consumer:
        consumer.assign([TopicPartition(*one, offset) for one, offset in offsets.items()])
        deadline = time.monotonic() + settings.kafka_options.timeout_seconds
        while unanswered := offsets.keys() - answers.keys():
            if time.monotonic() > deadline:
                raise KafkaUnavailable("Kafka gives no records of {}[{}].".format(*min(unanswered)))
            if (answer := consumer.poll(0.05)) is not None:
                one = Partition(answer.topic() or "", answer.partition() or 0)
                if one in unanswered:
                    answers[one] = answer
                    consumer.pause([TopicPartition(*one)])
    return answers
