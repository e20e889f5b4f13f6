"""Stable hashes of ids. Stored data depends on them, so none may change within a format version."""

import hmac
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from xxhash import xxh3_64_intdigest

MAX_ID_BYTES = 256
ERASED, _ORIGIN = 1, 2  # purposes of `user_digest`


def item_key(item_id: str) -> int:
    """The 64-bit number that stands for an item in profiles and models."""
    return xxh3_64_intdigest(item_id.encode())


def item_keys(item_ids: Iterable[str]) -> Iterator[int]:
    """`item_key` of each, at half the cost."""
    return map(xxh3_64_intdigest, map(str.encode, item_ids))


def user_hashes(users: Iterable[str]) -> Iterator[int]:
    """32 bits for each user. The remainder by the number of shards is the user's shard."""
    return map(zlib.crc32, map(str.encode, users))


def shard_of(user: str, shards: int) -> int:
    return next(user_hashes((user,))) % shards


def user_digest(user: str, purpose: int = 0) -> int:
    """A 64-bit hash of a user. Each `purpose` gives an independent one."""
    return xxh3_64_intdigest(user.encode(), purpose)


def variant_of(user: str, experiment: str, shares: Mapping[str, float]) -> str:
    """The variant of a stored user id: the same in every process, whatever the order of `shares`."""
    point = user_digest(user, zlib.crc32(experiment.encode())) / 2**64 * sum(shares.values())
    for name in sorted(shares):
        point -= shares[name]
        if point < 0:
            break
    return name


def origin_of(anonymous: str) -> int:
    """16 bits, never 0, by which a merged event remembers the id that it was sent under."""
    return 1 + user_digest(anonymous, _ORIGIN) % 0xFFFF


def pseudonym(user_id: str, key: str | None) -> str:
    """The name a user is stored under: 32 hex digits of HMAC-SHA256, or the id itself with no key."""
    if key is None:
        return user_id
    return hmac.digest(key.encode(), user_id.encode(), "sha256")[:16].hex()


def pseudonymiser(key: str | None) -> Callable[[str], str] | None:
    """`pseudonym` with this key, or None where ids are stored as they are."""
    return None if key is None else partial(pseudonym, key=key)
