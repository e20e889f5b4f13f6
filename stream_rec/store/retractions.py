"""The retractions that name no user. Every shard refuses what they cover."""

import msgspec

from stream_rec.errors import StreamRecError
from stream_rec.ids import item_key
from stream_rec.schema.windows import Rule
from stream_rec.store.connection import Connection
from stream_rec.store.keys import Keys, ShardKeys

MAX_RULES = 10_000  # for all users together, and for each one


class TooManyRules(StreamRecError):
    def __init__(self) -> None:
        super().__init__(f"There are already {MAX_RULES:,} retractions of this kind, which is the limit.")


def _name_of(rule: Rule) -> int:
    return item_key(repr((rule.at, rule.since, rule.until, rule.item, rule.kind)))


class Retractions:
    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._connection, self._key = connection, keys.retractions

    def read(self) -> list[Rule]:
        stored = self._connection.call("HVALS", self._key)
        return [msgspec.msgpack.decode(packed, type=Rule) for packed in stored]

    def find(self, rule: Rule) -> Rule | None:
        """The stored rule that differs from this one at most in `ahead`."""
        packed = self._connection.call("HGET", self._key, _name_of(rule))
        return packed and msgspec.msgpack.decode(packed, type=Rule)

    def put(self, rule: Rule, shards: list[ShardKeys]) -> None:
        """Store a rule. From when this returns, no commit that was made without it succeeds."""
        if not self.find(rule) and self._connection.call("HLEN", self._key) >= MAX_RULES:
            raise TooManyRules
        self._connection.call("HSET", self._key, _name_of(rule), msgspec.msgpack.encode(rule))
        self._connection.run([("HINCRBY", keys.state, "retractions", 1) for keys in shards])

    def is_done(self, rule: Rule, shard: ShardKeys) -> bool:
        """Whether the shard has been cleared of the events that the rule covers."""
        return bool(self._connection.call("SISMEMBER", shard.retracted, _name_of(rule)))

    def set_done(self, rule: Rule, shard: ShardKeys) -> None:
        self._connection.call("SADD", shard.retracted, _name_of(rule))
