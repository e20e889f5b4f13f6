"""For many events at once: the variant and position that their list ids name, and their users' groups.

An app that reports impressions puts a list id on nearly every event, so this is on ingest's hot path.
The form of an id is that of `list_ids.make_list_id`.
"""

import string
from collections.abc import Sequence
from zlib import crc32

import numpy as np

from stream_rec.compiled import kernel

_ALPHABET = (string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_").encode()
_SIXES = np.array([_ALPHABET.find(byte) for byte in range(256)])  # the bits of a base64url digit, or -1
_CRC_STEPS = np.array([crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)])
_RANDOM_DIGITS = 4


def places(list_ids: Sequence[str], items: Sequence[str], variants: Sequence[str]) -> np.ndarray:
    """(2, events): the number of each event's variant, or -1, and its item's position from 1, or 0."""
    # A character outside ASCII is in no id of ours, and as "?" it keeps its place.
    text = np.frombuffer("".join(list_ids).encode("ascii", "replace"), np.uint8)
    prefixes = np.array([f"{variant}.".encode() for variant in variants])
    return _places(
        text, _lengths(list_ids), checksums(items), prefixes.view(np.uint8).reshape(len(variants), -1)
    )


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
def _places(text: np.ndarray, lengths: np.ndarray, items: np.ndarray, prefixes: np.ndarray) -> np.ndarray:
    found, end = np.zeros((2, len(lengths)), np.int64), 0
    for row in range(len(lengths)):
        start, end = end, end + lengths[row]
        found[0, row] = -1
        for variant in range(len(prefixes)):
            at = start
            while at < end and text[at] == prefixes[variant, at - start] and text[at] != ord("."):
                at += 1
            if at < end and text[at] == prefixes[variant, at - start] == ord("."):
                found[0, row] = variant
                found[1, row] = _position(text[at + 1 + _RANDOM_DIGITS : end], items[row] & 0xFFFF)
    return found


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
