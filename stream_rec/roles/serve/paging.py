"""Cursors. One holds a 32-bit hash of every item served so far, so no server has to remember anything.

Each page is the best of the list as it is now, less those items. That is what keeps pages free of
repeats while events reorder the list. At full depth a cursor has 5,339 characters.
"""

import base64
from collections.abc import Sequence
from zlib import crc32

from xxhash import xxh32_digest

from stream_rec.engine.query import MAX_DEPTH

_HASH_BYTES = 4


def read_cursor(cursor: str) -> list[bytes]:
    """The hashes of the items on earlier pages. Raises ValueError for what `next_cursor` did not make."""
    if not cursor:
        return []
    try:
        packed = base64.urlsafe_b64decode(cursor + "==")
    except ValueError:
        packed = b""
    body = packed[_HASH_BYTES:]
    if not 0 < len(body) <= MAX_DEPTH * _HASH_BYTES or packed[:_HASH_BYTES] != _checksum(body):
        raise ValueError("not a `next_cursor` from an earlier page")
    return [body[at : at + _HASH_BYTES] for at in range(0, len(body), _HASH_BYTES)]


def next_cursor(seen: Sequence[bytes], items: Sequence[str]) -> str | None:
    """The cursor after a page of `items`, or None after the empty page that ends a list."""
    if not items:
        return None
    body = b"".join([*seen, *[xxh32_digest(item.encode()) for item in items]])
    return base64.urlsafe_b64encode(_checksum(body) + body).rstrip(b"=").decode()


def unseen(items: Sequence[str], seen: Sequence[bytes]) -> Sequence[int]:
    """The positions of the items that no earlier page had."""
    if not seen:
        return range(len(items))
    hashes = set(seen)
    return [at for at, item in enumerate(items) if xxh32_digest(item.encode()) not in hashes]


def _checksum(body: bytes) -> bytes:
    return crc32(body).to_bytes(_HASH_BYTES)
