"""The record of the settings that all roles share."""

from stream_rec.store.connection import Connection, script
from stream_rec.store.keys import Keys


class SharedSettings:
    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._connection, self._key, self._token = connection, keys.settings, keys.settings_token

    def read(self) -> bytes | None:
        return self._connection.call("GET", self._key)

    def replace(self, old: bytes | None, new: bytes) -> bool:
        """False if the record is no longer `old`."""
        return bool(self._connection.call(*script("replace", (self._key, self._token), old or b"", new)))
