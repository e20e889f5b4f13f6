"""The click-through totals: a hash for each shard and experiment.

A batch adds to dozens of totals in each shard, and Redis takes a call for each. So a commit leaves its counts
packed in a field of their own, and those of many commits are added up together. Readers count both forms.
"""

from collections import defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple

import msgpack

from stream_rec.schema.responses import read_total_name
from stream_rec.store.connection import Connection, script
from stream_rec.store.keys import ShardKeys
from stream_rec.store.ledger import Commit, new_token

_PACKED = "|"  # begins the name of such a field, and of no total


class Responses(NamedTuple):
    """What one commit adds: a count for each of some totals."""

    names: list[str]
    counts: list[int]


def count_responses(commit: Commit, key: str, responses: Responses, seconds: float) -> None:
    """The hash is kept for `seconds` from now."""
    commit.write("HSET", key, (_PACKED + new_token(), msgpack.packb(responses)))
    commit.write("PEXPIRE", key, (str(int(seconds * 1000)),))


def add_up(connection: Connection, key: str) -> None:
    """Turn the packed counts into totals. It changes nothing that `read_totals` gives."""
    connection.call(*script("add_up", [key]))


def read_totals(connection: Connection, keys: Iterable[str]) -> list[dict[str, int]]:
    shards = []
    for fields in connection.run([("HGETALL", key) for key in keys]):
        totals = defaultdict[str, int](int)
        for field, value in fields.items():
            name = field.decode()
            names, counts = msgpack.unpackb(value) if name.startswith(_PACKED) else ([name], [int(value)])
            for name, count in zip(names, counts, strict=True):
                totals[name] += count
        shards.append(dict(totals))
    return shards


def forget_feeds(
    connection: Connection, shards: Iterable[ShardKeys], experiment: str, kept: Container[str]
) -> None:
    """Move the totals of all feeds but those `kept` to the totals of no feed, so that the sums stay."""
    for key in (keys.feedback(experiment) for keys in shards):
        add_up(connection, key)
        heirs: list[str] = []
        for name in read_totals(connection, [key])[0]:
            if (feed := read_total_name(name)[-1]) and feed not in kept:
                heirs += (name, name.removesuffix(f"|{feed}"))
        if heirs:
            connection.call(*script("fold_fields", [key], *heirs))
