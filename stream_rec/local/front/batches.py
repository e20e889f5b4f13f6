"""Kafka's record batch, format 2: a header of 61 bytes and then the records, which may be compressed."""

import struct
from collections.abc import Iterator

from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.util import calc_crc32c

_HEADER_BYTES = 61
_LENGTH, _MAGIC, _CRC, _ATTRIBUTES, _LAST_DELTA = (
    slice(8, 12),
    16,
    slice(17, 21),
    slice(21, 23),
    slice(23, 27),
)
_PRODUCER, _COUNT = slice(43, 53), slice(57, 61)
_GZIP, _TRANSACTIONAL, _CONTROL = 0x01, 0x10, 0x20
_FLAGS = _ATTRIBUTES.stop - 1


def count(batch: bytes) -> int:
    return int.from_bytes(batch[_COUNT])


def producer(batch: bytes) -> bytes | None:
    """The id and epoch of an idempotent producer, or None for any other."""
    return batch[_PRODUCER] if batch[_PRODUCER.start] < 0x80 else None


def fingerprint(batch: bytes) -> int:
    """Within this process, equal for two sound batches of one producer if the second is the first sent again.

    Times are left out, since kafkajs stamps each attempt anew. The first record is in, since the mock may
    give two producers one id.
    """
    first = next(iter(DefaultRecordBatch(batch)))
    return hash((batch[_PRODUCER.stop : _COUNT.stop], first.key, first.value))


def is_transactional(batch: bytes) -> bool:
    return bool(batch[_FLAGS] & _TRANSACTIONAL)


def as_committed(batch: bytes) -> bytes:
    """The same records outside any transaction."""
    plain = bytearray(batch)
    plain[_FLAGS] &= ~_TRANSACTIONAL
    plain[_CRC] = _checksum(bytes(plain))
    return bytes(plain)


def is_sound(batch: bytes) -> bool:
    """Whether ingest could read it. One that it could not would block its partition, across restarts."""
    if not _is_whole(batch) or batch[_FLAGS] & _CONTROL:
        return False
    try:
        offsets = [record.offset for record in DefaultRecordBatch(bytes(8) + batch[8:])]
    except Exception:  # each codec has errors of its own
        return False
    return len(offsets) == int.from_bytes(batch[_LAST_DELTA]) + 1 and offsets == list(range(len(offsets)))


def whole_batches(data: bytes) -> Iterator[bytes]:
    """The batches laid end to end in `data`, up to the first that is cut short or damaged."""
    at = 0
    while True:
        end = at + _LENGTH.stop + int.from_bytes(data[at + _LENGTH.start : at + _LENGTH.stop])
        if not _is_whole(batch := data[at:end]):
            return
        yield batch
        at = end


def filler(offsets: int) -> bytes:
    """A header that takes up this many offsets in the mock, which believes a compressed batch's count."""
    return struct.pack(">qiibih34xi", 0, _HEADER_BYTES - _LENGTH.stop, 0, 2, 0, _GZIP, offsets)


def _is_whole(batch: bytes) -> bool:
    return (
        _HEADER_BYTES < len(batch) == _LENGTH.stop + int.from_bytes(batch[_LENGTH])
        and batch[_MAGIC] == 2
        and batch[_CRC] == _checksum(batch)
    )


def _checksum(batch: bytes) -> bytes:
    return calc_crc32c(batch[_CRC.stop :]).to_bytes(4)
