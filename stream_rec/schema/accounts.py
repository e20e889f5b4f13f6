"""What is kept on a user besides events. Light: the HTTP reads use it."""

import msgspec

from stream_rec.schema.attributes import Attribute, Attributes
from stream_rec.schema.items import Interests
from stream_rec.schema.windows import Login, Rule


class Account(msgspec.Struct, frozen=True, omit_defaults=True):
    interests: Interests | None = None
    interests_at: float = 0.0  # epoch seconds
    stated: dict[str, tuple[float, Attribute | None]] = {}  # each attribute, with when it was set or cleared
    inherited: dict[float, int] = {}  # the time of each statement that came from an alias, and its origin
    aliases: tuple[str, ...] = ()  # the anonymous ids merged into this user, oldest first
    logins: tuple[Login, ...] = ()  # in time order
    rules: tuple[Rule, ...] = ()
    erased_ahead: tuple[int, ...] = ()  # the fingerprints of erased events that were dated after the erasure
    # When the last log-ins were, in ms, once all are erased. One that is heard of late stops at these.
    erased_logins: tuple[int, ...] = ()

    @property
    def attributes(self) -> Attributes:
        return {name: value for name, (_, value) in self.stated.items() if value is not None}

    @property
    def has_rules(self) -> bool:
        """Whether new events must be checked against this account."""
        return bool(self.logins or self.rules or self.erased_ahead)

    @property
    def is_blank(self) -> bool:
        """Whether it says nothing about its user."""
        return self == Account(erased_ahead=self.erased_ahead, erased_logins=self.erased_logins)

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def unpack(cls, packed: bytes | None) -> "Account":
        return _decode(packed) if packed else _NONE


_decode = msgspec.msgpack.Decoder(Account).decode
_NONE = Account()
