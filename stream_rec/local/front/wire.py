"""The few requests of Kafka's protocol that the front reads, and its answers to them.

A frame is a request or an answer without its leading size. Numbers are big-endian.
"""

import re
import struct
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, TypeVar

from stream_rec.kafka.topics import Partition

_Value = TypeVar("_Value")

PRODUCE, FETCH, HEARTBEAT, SYNC_GROUP, ADD_PARTITIONS_TO_TXN, END_TXN = 0, 1, 12, 14, 24, 26
# The last versions with fixed-width fields and topics by name. Clients are offered no later ones.
LAST_VERSIONS = {PRODUCE: 7, FETCH: 11, HEARTBEAT: 3, SYNC_GROUP: 3, ADD_PARTITIONS_TO_TXN: 1, END_TXN: 1}
_METADATA, _API_VERSIONS = 3, 18
_LAST_API_VERSIONS = 2  # the mock's

TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")  # as in Kafka, and so safe in a file's name


class Code(IntEnum):
    NONE = 0
    UNKNOWN_TOPIC_OR_PARTITION = 3
    MESSAGE_TOO_LARGE = 10
    RECORD_LIST_TOO_LARGE = 18
    UNKNOWN_MEMBER_ID = 25
    UNSUPPORTED_VERSION = 35
    GROUP_ID_NOT_FOUND = 69
    INVALID_RECORD = 87


class Malformed(Exception):
    """The peer does not speak Kafka's protocol, or not a version that it was offered."""


class FieldReader:
    """Reads a frame's fields in order. Raises Malformed past its end."""

    def __init__(self, frame: bytes, at: int = 0) -> None:
        self.frame, self.at = frame, at

    def take(self, size: int) -> bytes:
        start, self.at = self.at, self.at + size
        if self.at > len(self.frame):
            raise Malformed
        return self.frame[start : self.at]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), signed=True)

    def text(self) -> str:
        return self.take(max(0, self.number(2))).decode(errors="ignore")

    def compact_size(self) -> int:
        """A size in the protocol's later versions: one more than it, seven bits a byte, with 0 for null."""
        size, shift = 0, 0
        while True:
            byte = self.take(1)[0]
            size, shift = size | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return max(0, size - 1)

    def partitions(self, value: Callable[[], _Value]) -> dict[Partition, _Value]:
        """An array of topics, each with an array of partitions. `value` reads what follows each number."""
        found = {}
        for _ in range(self.number(4)):
            topic = self.text()
            for _ in range(self.number(4)):
                partition = Partition(topic, self.number(4))
                if partition in found:
                    raise Malformed
                found[partition] = value()
        return found


class Request(FieldReader):
    """A frame, with its header read."""

    def __init__(self, frame: bytes) -> None:
        super().__init__(frame)
        self.api, self.version, self.correlation = self.number(2), self.number(2), self.take(4)
        if self.api in LAST_VERSIONS:
            if self.version > LAST_VERSIONS[self.api]:
                raise Malformed
            self.text()  # the client's name


class Produce(NamedTuple):
    transactional_id: str
    answered: bool  # False with acks=0
    batches: dict[Partition, bytes]


def read_produce(request: Request) -> Produce:
    transactional_id = request.text() if request.version >= 3 else ""
    acks, _timeout = request.number(2), request.number(4)
    batches = request.partitions(lambda: request.take(max(0, request.number(4))))
    return Produce(transactional_id, acks != 0, batches)


def produce_answer(request: Request, outcomes: dict[Partition, tuple[Code, int]]) -> bytes:
    """`outcomes` has each batch's error code and first offset."""
    # The time of the append and the start of the log, both as "unknown".
    unknown = b"\xff" * 8 * ((request.version >= 2) + (request.version >= 5))
    fields = {one: struct.pack(">hq", *outcome) + unknown for one, outcome in outcomes.items()}
    return request.correlation + _partitions(fields) + bytes(4 if request.version else 0)


def produce_request(*batches: tuple[Partition, bytes]) -> bytes:
    """Version 3, with no client name and no transaction, and acks=1. The mock lets a partition repeat."""
    parts = [struct.pack(">hhihhhii", PRODUCE, 3, 0, -1, -1, 1, 0, len(batches))]
    for (topic, number), batch in batches:
        name = topic.encode()
        parts += (len(name).to_bytes(2), name, struct.pack(">iii", 1, number, len(batch)), batch)
    return b"".join(parts)


def read_produce_answer(frame: bytes) -> list[tuple[int, int]]:
    """Each batch's error code and first offset, in the answer to `produce_request`."""
    answer, outcomes = FieldReader(frame, 4), []
    for _ in range(answer.number(4)):
        answer.take(answer.number(2))
        outcomes.append(struct.unpack(">8xhq8x", answer.take(26)))
    return outcomes


class Metadata(NamedTuple):
    cluster_id: str
    topic_id: bytes
    partitions: int


def metadata_request(topic: str) -> bytes:
    """Version 12, for one topic with a valid name, which is not to be created."""
    size = len(topic) + 1
    name = (bytes([size]) if size < 0x80 else bytes([size & 0x7F | 0x80, size >> 7])) + topic.encode()
    return struct.pack(">hhihxb16x", _METADATA, 12, 0, -1, 2) + name + bytes(4)


def read_metadata_answer(frame: bytes) -> Metadata | None:
    """The answer to `metadata_request`, from a cluster of one broker. None if there is no such topic."""
    answer = FieldReader(
        frame, 14
    )  # past the header, the throttling, the number of brokers and the broker's id
    answer.take(answer.compact_size() + 4)  # its host and port
    answer.take(answer.compact_size() + 1)  # its rack and tags
    cluster_id = answer.take(answer.compact_size()).decode()
    answer.take(5)  # the controller, and the number of topics
    if answer.number(2):
        return None
    answer.take(answer.compact_size())  # the name
    topic_id, _internal = answer.take(16), answer.take(1)
    return Metadata(cluster_id, topic_id, answer.compact_size())


class FetchRequest(NamedTuple):
    wait_seconds: float
    offsets: dict[Partition, int]
    without_wait: bytes  # the same frame, asking to be answered at once


def read_fetch(request: Request) -> FetchRequest:
    version = request.version
    request.take(4)  # the replica
    before, wait = request.frame[: request.at], request.number(4)
    without_wait = before + bytes(4) + request.frame[request.at :]
    request.take(4 + 4 * (version >= 3) + (version >= 4) + 8 * (version >= 7))  # sizes, isolation, session

    def offset() -> int:
        request.take(4 * (version >= 9))  # the leader's epoch
        position = request.number(8)
        request.take(8 * (version >= 5) + 4)  # the start of the log, and a size
        return position

    return FetchRequest(wait / 1000, request.partitions(offset), without_wait)


def read_producer(request: Request) -> tuple[str, bytes]:
    """How AddPartitionsToTxn and EndTxn begin: the transactional id, and the producer's id and epoch."""
    return request.text(), request.take(10)


def add_partitions_answer(request: Request) -> bytes:
    read_producer(request)
    return request.correlation + bytes(4) + _partitions(request.partitions(lambda: bytes(2)))


def end_txn_answer(request: Request) -> bytes:
    return request.correlation + bytes(6)  # no throttling and no error


def too_new_answer(request: Request) -> bytes | None:
    """Kafka's answer to an ApiVersions request that is newer than the mock, and None for any other request.

    It names the version to fall back to. The mock's own is malformed, and Java and Go clients give up on it.
    """
    if request.api != _API_VERSIONS or request.version <= _LAST_API_VERSIONS:
        return None
    offer = struct.pack(">hihhh", Code.UNSUPPORTED_VERSION, 1, _API_VERSIONS, 0, _LAST_API_VERSIONS)
    return request.correlation + offer


def group_answer(request: Request, answer: bytes) -> bytes:
    """The mock's answer to Heartbeat or SyncGroup, with Kafka's code for a group that a restart has ended.

    A consumer joins again on Kafka's code, and gives up on the mock's.
    """
    at = 8 if request.version else 4
    if answer[at : at + 2] != Code.GROUP_ID_NOT_FOUND.to_bytes(2):
        return answer
    return answer[:at] + Code.UNKNOWN_MEMBER_ID.to_bytes(2) + answer[at + 2 :]


def sized(frame: bytes) -> bytes:
    return len(frame).to_bytes(4) + frame


def _partitions(fields: dict[Partition, bytes]) -> bytes:
    by_topic: dict[bytes, list[bytes]] = {}
    for (topic, number), packed in fields.items():
        by_topic.setdefault(topic.encode(), []).append(struct.pack(">i", number) + packed)
    parts = [len(by_topic).to_bytes(4)]
    for name, entries in by_topic.items():
        parts += (len(name).to_bytes(2), name, len(entries).to_bytes(4), *entries)
    return b"".join(parts)
