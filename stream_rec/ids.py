"""Stable hashes of ids. Stored data depends on them, so none may change within a format version."""

import hmac
import zlib

from xxhash import xxh3_64_intdigest

MAX_ID_BYTES = 256


def item_key(item_id: str) -> int:
    """The 64-bit number that stands for an item in profiles and models."""
    return xxh3_64_intdigest(item_id.encode())


def shard_of(user: str, shards: int) -> int:
    return zlib.crc32(user.encode()) % shards


def user_digest(user: str, purpose: int = 0) -> int:
    """A 64-bit hash of a user. Each `purpose` gives an independent one."""
    return xxh3_64_intdigest(user.encode(), purpose)


def pseudonym(user_id: str, key: str | None) -> str:
    """The name a user is stored under: 32 hex digits of HMAC-SHA256, or the id itself with no key."""
    if key is None:
        return user_id
    return hmac.digest(key.encode(), user_id.encode(), "sha256")[:16].hex()
