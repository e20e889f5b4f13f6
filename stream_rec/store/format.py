"""The version of the stored layout, and the settings that the layout depends on."""

import json
from typing import NamedTuple

from stream_rec.errors import StreamRecError
from stream_rec.ids import pseudonym

FORMAT_VERSION = 2


class Format(NamedTuple):
    version: int
    shards: int
    pseudonyms: str  # tells one pseudonym key from another without revealing it; empty with no key
    converting: bool = False  # from the version before, which that release then no longer opens

    @classmethod
    def current(cls, shards: int, pseudonym_key: str | None) -> "Format":
        return cls(FORMAT_VERSION, shards, pseudonym("", pseudonym_key)[:8])

    @property
    def is_ready(self) -> bool:
        return self.version == FORMAT_VERSION and not self.converting

    def encode(self) -> str:
        return json.dumps(self._asdict())

    @classmethod
    def decode(cls, stored: bytes) -> "Format":
        try:
            fields = json.loads(stored)
            version = fields["version"]
        except (ValueError, TypeError, KeyError):
            version = "unknown"
        if version not in range(1, FORMAT_VERSION + 1):
            raise StreamRecError(
                f"This namespace in Redis has format version {version}, and this release reads only up to "
                f"version {FORMAT_VERSION}. Upgrade stream-rec, or choose another namespace."
            )
        return cls(**fields)

    def require(self, ours: "Format") -> None:
        if self.shards != ours.shards:
            raise StreamRecError(
                f"This namespace has {self.shards} shards: set redis_options.shards to that."
            )
        if self.pseudonyms != ours.pseudonyms:
            was = (
                "with another"
                if self.pseudonyms and ours.pseudonyms
                else "with a"
                if self.pseudonyms
                else "with no"
            )
            raise StreamRecError(
                f"This namespace was started {was} privacy.pseudonym_key, which cannot change."
            )
