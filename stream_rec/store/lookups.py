"""What a batch of HTTP reads needs from Redis, in one round trip."""

from collections.abc import Iterable
from typing import NamedTuple

from stream_rec.store import Store
from stream_rec.store.connection import Command


class Found(NamedTuple):
    catalogue: bytes  # the id of the catalogue's last change, `<ms>-<sequence>`
    lists: dict[str, bytes | None]  # by key, still encoded
    profiles: dict[str, bytes | None]  # by stored id


def look_up(store: Store, list_keys: Iterable[str], users: Iterable[str]) -> Found:
    keys, by_shard = list(set(list_keys)), store.shards.group(set(users))
    commands: list[Command] = [("HGET", store.keys.catalogue.state, "last")]
    commands += [("HMGET", store.shards.keys[shard].entries, *names) for shard, names in by_shard.items()]
    clustered = store.connection.clustered
    commands += [("GET", key) for key in keys] if clustered or not keys else [("MGET", *keys)]
    catalogue, *replies = store.connection.run(commands)
    values = replies[len(by_shard) :] if clustered or not keys else replies[-1]
    return Found(catalogue or b"0-0", dict(zip(keys, values, strict=True)), _by_user(by_shard, replies))


def look_up_accounts(store: Store, users: Iterable[str]) -> dict[str, bytes | None]:
    by_shard = store.shards.group(set(users))
    commands = [("HMGET", store.shards.keys[shard].accounts, *names) for shard, names in by_shard.items()]
    return _by_user(by_shard, store.connection.run(commands))


def _by_user(by_shard: dict[int, list[str]], replies: list[list[bytes | None]]) -> dict[str, bytes | None]:
    return {
        user: value
        for names, values in zip(by_shard.values(), replies, strict=False)
        for user, value in zip(names, values, strict=True)
    }
