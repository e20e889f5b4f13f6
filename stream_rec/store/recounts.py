"""Requests to count the shared counts afresh from the profiles, and still copies of a shard to count from."""

from collections.abc import Iterator
from contextlib import contextmanager

from stream_rec.store.connection import Connection, script
from stream_rec.store.journals import Position
from stream_rec.store.keys import Keys, ShardKeys

_COPY_SECONDS = 600


class Recounts:
    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._connection, self._key = connection, keys.recounts

    def request(self) -> None:
        """Have the trainer recount. It also casts every vote again, under the present settings."""
        self._connection.run([("HINCRBY", self._key, "requested", 1), ("HDEL", self._key, "taken_back")])

    def requested(self) -> int:
        """The number of the latest request. A checkpoint says which one it answers."""
        return int(self._connection.call("HGET", self._key, "requested") or 0)

    def note_taken_back(self, events: int) -> int:
        """Returns how many events have been retracted or erased since the latest request."""
        return self._connection.call("HINCRBY", self._key, "taken_back", events)

    @contextmanager
    def copy_of(self, shard: ShardKeys) -> Iterator[tuple[Position, int]]:
        """Keep the shard's profiles as they are now under `shard.copy`, while events go on.

        Gives the journal's position at that moment, and the number of profiles.
        """
        keys = (shard.state, shard.entries, shard.copy.heads, shard.pieces, shard.copy.pieces)
        last, written, users = self._connection.call(*script("copy_shard", keys, _COPY_SECONDS))
        try:
            yield Position(last.decode(), int(written)), users
        finally:
            self._connection.call("UNLINK", *shard.copy)
