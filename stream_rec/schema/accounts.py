"""What is kept on a user besides events. Light: the HTTP reads use it."""

import msgspec

from stream_rec.schema.items import Interests


class Account(msgspec.Struct, frozen=True, omit_defaults=True):
    """Times are epoch seconds."""

    interests: Interests | None = None
    interests_at: float = 0.0
    # For an anonymous id: its events after `merged_since` and up to `merged_at` belong to `merged_into` too.
    merged_into: str | None = None
    merged_since: float = 0.0
    merged_at: float = 0.0
    aliases: tuple[str, ...] = ()  # the anonymous ids merged into this user, oldest first

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def unpack(cls, packed: bytes | None) -> "Account":
        return msgspec.msgpack.decode(packed, type=cls) if packed else _NONE


_NONE = Account()
