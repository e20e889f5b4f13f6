"""The part of a catalogue entry that decides where it may be shown. It is light, for the client."""

import math
from typing import Any, Protocol

import msgspec


class Timed(Protocol):
    @property
    def hidden(self) -> bool: ...
    @property
    def deleted(self) -> bool: ...
    @property
    def published_at(self) -> float | None: ...
    @property
    def expires_at(self) -> float | None: ...


class Shown(msgspec.Struct, gc=False):
    """Decodes a stored `Item`, and passes over its description and embedding."""

    item_id: str
    tags: tuple[str, ...] = ()
    attributes: dict[str, Any] = {}
    hidden: bool = False
    deleted: bool = False
    published_at: float | None = None
    expires_at: float | None = None


decode_shown = msgspec.msgpack.Decoder(Shown).decode


def is_shown(entry: Timed, now: float) -> bool:
    """A negative `now` stands for a replay, in which every entry is shown."""
    within = (entry.published_at or 0) <= now < (entry.expires_at or math.inf)
    return now < 0 or (within and not entry.hidden and not entry.deleted)


class _Stated(msgspec.Struct, gc=False):
    stated: dict[str, tuple[float, Any]] = {}


_decode_stated = msgspec.msgpack.Decoder(_Stated).decode


def decode_attributes(account: bytes | None) -> dict[str, Any]:
    """A user's attributes, from their stored `Account`. One that was cleared is None."""
    return {name: value for name, (_, value) in _decode_stated(account).stated.items()} if account else {}
