"""Keeps the click-through totals bounded while feeds come and go."""

from collections.abc import Container, Iterable

from stream_rec.schema.responses import read_total_name
from stream_rec.store.connection import Connection, script
from stream_rec.store.keys import ShardKeys


def forget_feeds(
    connection: Connection, shards: Iterable[ShardKeys], experiment: str, kept: Container[str]
) -> None:
    """Move the totals of all feeds but those `kept` to the totals of no feed, so that the sums stay."""
    for key in (keys.feedback(experiment) for keys in shards):
        heirs: list[str] = []
        for name in map(bytes.decode, connection.call("HGETALL", key)):
            if (feed := read_total_name(name)[-1]) and feed not in kept:
                heirs += (name, name.removesuffix(f"|{feed}"))
        if heirs:
            connection.call(*script("fold_fields", [key], *heirs))
