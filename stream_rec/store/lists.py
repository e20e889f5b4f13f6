"""Reading and writing the cached lists."""

from collections.abc import Iterator, Sequence
from typing import Any

from stream_rec.schema.lists import CachedList, decode_list, encode_list
from stream_rec.store.connection import Connection, script, translated_errors
from stream_rec.store.keys import Keys


class Lists:
    def __init__(self, connection: Connection, keys: Keys, encoding: str, ttl_seconds: float) -> None:
        self._connection = connection
        self._keys = keys
        self._encoding = encoding
        self._ttl_millis = max(int(ttl_seconds * 1000), 1)

    def read(self, keys: Sequence[str]) -> list[CachedList | None]:
        return [decode_list(value) if value else None for value in self._connection.get_many(keys)]

    def write(self, lists: Sequence[tuple[str, str, CachedList | None]], existing_only: bool = False) -> None:
        """Store each (key, stamp, list), or with None delete the key, unless it has a later stamp."""
        step = 1 if self._connection.clustered else 500
        commands = []
        for start in range(0, len(lists), step):
            piece = lists[start : start + step]
            arguments: list[str | bytes] = []
            for _, stamp, cached in piece:
                arguments += (stamp, encode_list(cached, self._encoding) if cached else b"")
            keys = [key for key, _, _ in piece]
            commands.append(script("write_lists", keys, self._ttl_millis, int(existing_only), *arguments))
        self._connection.run(commands)

    def stamp(self) -> str:
        """A stamp for the shared lists, from the clock of the one node that holds the trending list."""
        return self._connection.call(*script("stamp", (self._keys.trending,))).decode()

    def delete_users(self, users: Sequence[str]) -> None:
        self._connection.run([("DEL", self._keys.users.of(user)) for user in users])

    def scan(self) -> Iterator[list[str]]:
        """The keys of all user and similar-item lists, in pages that may be empty."""
        prefixes = (self._keys.users.prefix, self._keys.similar.prefix)
        for node in self._connection.nodes():
            cursor = None
            keys: Any
            while cursor != 0:
                with translated_errors():
                    cursor, keys = node.scan(cursor or 0, match=f"{self._keys.namespace}:[us]*", count=500)
                yield [key for key in map(bytes.decode, keys) if key.startswith(prefixes)]
