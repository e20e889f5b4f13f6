"""Dead letters that wait in Redis because Kafka has not taken them."""

from collections.abc import Mapping, Sequence

from stream_rec.store.connection import Connection
from stream_rec.store.keys import Keys

MAX_LETTERS, MAX_BYTES = 20_000, 32 * 2**20
_KEPT_SECONDS = 30 * 86400


class HeldLetters:
    """Each letter's name starts with its size, so that the total is known without reading any of them."""

    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._connection, self._key = connection, keys.held_letters

    def add(self, letters: Mapping[str, bytes]) -> bool:
        """Keep the letters, given by their origin. False if a limit had been reached, and none was kept."""
        names = self.names()
        if len(names) >= MAX_LETTERS or sum(map(_size, names)) >= MAX_BYTES:
            return False
        fields = (part for origin, one in letters.items() for part in (f"{len(one)} {origin}", one))
        self._connection.run([("HSET", self._key, *fields), ("EXPIRE", self._key, _KEPT_SECONDS)])
        return True

    def names(self) -> list[bytes]:
        """Those of the smallest letters first."""
        return sorted(self._connection.call("HKEYS", self._key), key=_size)

    def read(self, names: Sequence[bytes]) -> list[bytes]:
        return [one for one in self._connection.call("HMGET", self._key, *names) if one] if names else []

    def remove(self, names: Sequence[bytes]) -> None:
        self._connection.call("HDEL", self._key, *names)


def _size(name: bytes) -> int:
    return int(name.partition(b" ")[0])
