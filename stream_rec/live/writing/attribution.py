"""For many events at once: the variant, position and feed that their list ids name.

An app that reports impressions puts a list id on nearly every event, so this is on ingest's hot path.
The form of an id is that of `list_ids.make_list_id`.
"""

import string
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

import numpy as np

from stream_rec.compiled import kernel

_ALPHABET = (string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_").encode()
_SIXES = np.array([_ALPHABET.find(byte) for byte in range(256)])  # the bits of a base64url digit, or -1
_CRC_STEPS = np.array([crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)])
_RANDOM_DIGITS = 4
_DOT = ord(".")


class _Names(NamedTuple):
    """Distinct ASCII names, in the form that compiled code looks them up in."""

    hashes: np.ndarray  # ascending
    numbers: np.ndarray  # the place of each among the names as given


@lru_cache(maxsize=8)
def _names(*names: str) -> _Names:
    texts = [np.frombuffer(name.encode(), np.uint8) for name in names]
    hashes = np.array([_word(text, 0, len(text))[0] for text in texts], np.int64)
    return _Names(np.sort(hashes), np.argsort(hashes))


def places(
    list_ids: Sequence[str], items: Sequence[str], variants: Sequence[str], feeds: Sequence[str] = ()
) -> np.ndarray:
    """(3, events): the number of each event's variant, its item's position, and the number of its feed.

    Positions count from 1, with 0 for an unknown one. An unknown variant or feed is -1.
    """
    # A character outside ASCII is in no id of ours, and as "?" it keeps its place.
    text = np.frombuffer("".join(list_ids).encode("ascii", "replace"), np.uint8)
    return _places(text, _lengths(list_ids), checksums(items), _names(*variants), _names(*feeds))


def checksums(texts: Sequence[str]) -> np.ndarray:
    """`zlib.crc32` of each text in UTF-8."""
    return _checksums(np.frombuffer("".join(texts).encode(), np.uint8), _lengths(texts))


def _lengths(texts: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(len, texts), np.int64, len(texts))


@kernel
def _checksums(text: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`lengths` are in characters, whose later bytes all begin with the bits 10."""
    sums, at = lengths.copy(), 0
    for row in range(len(lengths)):
        crc, left = 0xFFFFFFFF, lengths[row]
        while at < len(text) and (left > 0 or text[at] >> 6 == 2):
            left -= text[at] >> 6 != 2
            crc = _CRC_STEPS[(crc ^ text[at]) & 255] ^ crc >> 8
            at += 1
        sums[row] = crc ^ 0xFFFFFFFF
    return sums


@kernel
def _places(
    text: np.ndarray, lengths: np.ndarray, items: np.ndarray, variants: _Names, feeds: _Names
) -> np.ndarray:
    """As `places`, from the ids end to end, the length of each, and each item's checksum."""
    found, end = np.zeros((3, len(lengths)), np.int64), 0
    variant = feed = -1
    digits = digits_end = 0
    for row in range(len(lengths)):
        start, end = end, end + lengths[row]
        # The impressions of one list come together, and its id is read for the first of them.
        if not (row and lengths[row] == lengths[row - 1] and _repeats(text, start, end)):
            word, dot = _word(text, start, end)
            variant = _number(variants, word) if dot < end else -1
            digits = digits_end = min(dot + 1, end)
            while digits_end < end and text[np.uint64(digits_end)] != _DOT:
                digits_end += 1
            word, dot = _word(text, min(digits_end + 1, end), end)
            feed = _number(feeds, word) if dot == end else -1
        found[0, row], found[2, row] = variant, feed
        if variant >= 0:
            found[1, row] = _position(text[digits + _RANDOM_DIGITS : digits_end], items[row] & 0xFFFF)
    return found


@kernel(inline="always")
def _repeats(text: np.ndarray, start: int, end: int) -> bool:
    """Whether the text from `start` up to `end` is the same as that before it."""
    differences, length = 0, end - start
    for at in range(start, end):
        differences |= text[np.uint64(at)] ^ text[np.uint64(at - length)]
    return differences == 0


@kernel
def _word(text: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """A 64-bit hash (FNV-1a) of the text from `at` up to the next dot or `end`, and where that is."""
    word = -0x340D631B7BDDDCDB
    while at < end and text[np.uint64(at)] != _DOT:
        word = (word ^ text[np.uint64(at)]) * 0x100000001B3
        at += 1
    return word, at


@kernel(inline="always")
def _number(names: _Names, word: int) -> int:
    at = np.searchsorted(names.hashes, word)
    return names.numbers[at] if at < len(names.hashes) and names.hashes[at] == word else -1


@kernel
def _position(digits: np.ndarray, wanted: int) -> int:
    """The digits hold little-endian 16-bit words: the list's offset, then a hash for each position."""
    bits, count, position = 0, 0, -1
    for digit in digits:
        if _SIXES[digit] < 0:
            break
        bits, count = (bits << 6 | _SIXES[digit]) & 0xFFFFFF, count + 6
        if count >= 16:
            count -= 16
            word = (bits >> count & 255) << 8 | (bits >> count + 8 & 255)
            if position >= 0 and word == wanted:
                return position + 1
            position = word if position < 0 else position + 1
    return 0
