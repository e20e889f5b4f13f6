"""What a batch of HTTP reads needs from Redis, in one round trip."""

from collections.abc import Iterable
from typing import NamedTuple

from stream_rec.store import Store
from stream_rec.store.connection import Command
from stream_rec.store.shards import by_user


class LookedUp(NamedTuple):
    catalogue: bytes  # the id of the catalogue's last change, `<ms>-<sequence>`
    lists: dict[str, bytes | None]  # by key, still encoded
    heads: dict[str, bytes | None]  # of the profiles, by stored id


def look_up(store: Store, list_keys: Iterable[str], users: Iterable[str]) -> LookedUp:
    keys, by_shard = list(set(list_keys)), store.shards.group(set(users))
    commands: list[Command] = [("HGET", store.keys.catalogue.state, "last")]
    commands += [("HMGET", store.shards.keys[shard].entries, *names) for shard, names in by_shard.items()]
    clustered = store.connection.clustered
    commands += [("GET", key) for key in keys] if clustered or not keys else [("MGET", *keys)]
    catalogue, *replies = store.connection.run(commands)
    values = replies[len(by_shard) :] if clustered or not keys else replies[-1]
    return LookedUp(catalogue or b"0-0", dict(zip(keys, values, strict=True)), by_user(by_shard, replies))
