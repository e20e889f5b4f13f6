"""Reading and writing the cached lists."""

from collections.abc import Iterator, Sequence
from typing import Any

from stream_rec.schema.lists import CachedList, decode_list, encode_list
from stream_rec.store.connection import Command, Connection, script, translated_errors
from stream_rec.store.keys import Keys

_DUE_LEASE_SECONDS = 30


class Lists:
    """`user_feeds` are the names of the feeds that are kept for each user."""

    def __init__(
        self, connection: Connection, keys: Keys, encoding: str, ttl_seconds: float, user_feeds: Sequence[str]
    ) -> None:
        self._connection, self._keys, self._encoding = connection, keys, encoding
        self._ttl_seconds, self._user_feeds = ttl_seconds, user_feeds

    def read(self, keys: Sequence[str]) -> list[CachedList | None]:
        return [decode_list(value) if value else None for value in self._connection.get_many(keys)]

    def write(self, lists: Sequence[tuple[str, str, CachedList | None]]) -> None:
        """Store each (key, stamp, list), or with None delete the key, unless it has a later stamp."""
        due: list[float | str] = []
        others = []
        for key, _, cached in lists:
            if cached and cached.expires and cached.expires < cached.at + self._ttl_seconds:
                due += (cached.expires, key)
            else:
                others.append(key)
        commands = self._writing(lists, existing_only=False)
        commands += [("ZADD", self._keys.due, *due)] if due else []
        commands += [("ZREM", self._keys.due, *others)] if others else []
        self._connection.run(commands)

    def amend(self, lists: Sequence[tuple[str, str, CachedList]]) -> None:
        """The same for lists that were read, which must not bring back one that was deleted since."""
        self._connection.run(self._writing(lists, existing_only=True))

    def _writing(
        self, lists: Sequence[tuple[str, str, CachedList | None]], existing_only: bool
    ) -> list[Command]:
        step, millis = 1 if self._connection.clustered else 500, max(int(self._ttl_seconds * 1000), 1)
        commands = []
        for start in range(0, len(lists), step):
            piece = lists[start : start + step]
            arguments: list[str | bytes] = []
            for _, stamp, cached in piece:
                arguments += (stamp, encode_list(cached, self._encoding) if cached else b"")
            keys = [key for key, _, _ in piece]
            commands.append(script("write_lists", keys, millis, int(existing_only), *arguments))
        return commands

    def take_due(self, now: float, limit: int) -> list[str]:
        """The keys of lists whose `expires` has come. One that is not written again comes once more."""
        found = self._connection.call("ZRANGEBYSCORE", self._keys.due, "-inf", now, "LIMIT", 0, limit)
        keys = [key.decode() for key in found]
        exist = self._connection.run([("EXISTS", key) for key in keys])
        self._connection.run(
            [
                ("ZADD", self._keys.due, "XX", now + _DUE_LEASE_SECONDS, key)
                if held
                else ("ZREM", self._keys.due, key)
                for key, held in zip(keys, exist, strict=True)
            ]
        )
        return keys

    def stamp(self) -> str:
        """A stamp for the shared lists, from the clock of the one node that holds the trending list."""
        return self._connection.call(*script("stamp", (self._keys.trending,))).decode()

    def keys_of_user(self, user: str) -> list[str]:
        return [self._keys.list_of(feed, user) for feed in self._user_feeds]

    def delete(self, keys: Sequence[str]) -> None:
        if keys:
            self._connection.run([*(("DEL", key) for key in keys), ("ZREM", self._keys.due, *keys)])

    def delete_users(self, users: Sequence[str]) -> None:
        self.delete([key for user in users for key in self.keys_of_user(user)])

    def scan(self) -> Iterator[list[str]]:
        """The keys of all lists but the trending one, in pages that may be empty."""
        prefixes = (self._keys.users.prefix, self._keys.similar.prefix, self._keys.feeds_prefix)
        for node in self._connection.nodes():
            cursor = None
            keys: Any
            while cursor != 0:
                with translated_errors():
                    cursor, keys = node.scan(cursor or 0, match=f"{self._keys.namespace}:[usf]*", count=500)
                yield [key for key in map(bytes.decode, keys) if key.startswith(prefixes)]
