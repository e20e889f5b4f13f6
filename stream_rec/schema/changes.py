"""The records of the users topic: what happens to users besides events. Each is a fact with a time."""

import re
import time
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from msgspec.structs import asdict, replace

from stream_rec.schema.attributes import AttributeChanges, parse_attributes
from stream_rec.schema.events import MAX_FUTURE_SECONDS, BadRecord, decode, id_text
from stream_rec.schema.items import MAX_ITEM_BYTES, Interests, parse_interests

MAX_AHEAD = 10_000

Seconds = Annotated[float, msgspec.Meta(gt=0, lt=1e11)]
# The fingerprints of events that the change covers although they were dated after it. It is filled in
# when the change is first applied. Such an event counts at its arrival, which is later if it comes again.
Ahead = Annotated[
    tuple[Annotated[int, msgspec.Meta(ge=0, lt=2**48)], ...], msgspec.Meta(max_length=MAX_AHEAD)
]

_PSEUDONYM = re.compile("[0-9a-f]{32}")


class _Change(msgspec.Struct, frozen=True, tag_field="op", kw_only=True):
    # In records without it, which format 1 wrote, ids are already pseudonyms if the namespace has those.
    real_ids: bool = True

    def record(self) -> tuple[bytes, bytes]:
        """The key and value for the users topic."""
        return (getattr(self, "user", None) or "").encode(), msgspec.json.encode(self)


class Erase(_Change, frozen=True, tag="erase"):
    user: str
    at: Seconds
    ahead: Ahead = ()


class SetInterests(_Change, frozen=True, tag="interests"):
    user: str
    at: Seconds
    interests: Interests


class SetAttributes(_Change, frozen=True, tag="attributes"):
    """Sets the attributes that it gives and keeps the others. None clears one."""

    user: str
    at: Seconds
    attributes: AttributeChanges


class Merge(_Change, frozen=True, tag="merge"):
    """The events of `anonymous` since its last log-in, and up to `at`, belong to `user`."""

    user: str
    at: Seconds
    anonymous: str
    ahead: Ahead = ()


class Retract(_Change, frozen=True, tag="retract"):
    """Takes back the events up to `at` that match all that is given. `since` and `until` are included."""

    user: str | None
    at: Seconds
    item: str | None = None
    event: str | None = None
    since: Seconds | None = None
    until: Seconds | None = None
    ahead: Ahead = ()

    def __post_init__(self) -> None:
        if (self.user, self.item, self.event, self.since, self.until) == (None,) * 5:
            raise BadRecord("invalid", "Give at least one of user_id, item_id, event, since and until.")
        if self.since and self.until and self.since > self.until:
            raise BadRecord("bad_time", "`since` is after `until`.")


UserChange = Erase | SetInterests | SetAttributes | Merge | Retract


def parse_user_change(value: bytes | None) -> UserChange:
    """Raises one of `events.RECORD_ERRORS`."""
    fields = decode(value, MAX_ITEM_BYTES, msgspec.json.decode, msgspec.msgpack.decode)
    change = msgspec.convert({"real_ids": False} | fields if isinstance(fields, dict) else fields, UserChange)
    for name, named in _ids_of(change).items():
        id_text(named, name)
    if change.at > time.time() + MAX_FUTURE_SECONDS + 60:
        raise BadRecord("bad_time", "`at` is more than a day ahead")
    if isinstance(change, SetInterests):
        parse_interests(asdict(change.interests))
    if isinstance(change, SetAttributes):
        parse_attributes(change.attributes)
    return change


def with_stored_ids(change: UserChange, stored_id: Callable[[str], str]) -> UserChange:
    """The change under the names that Redis knows its users by."""
    ids: dict[str, Any] = {
        name: stored_id(named)
        for name, named in _ids_of(change).items()
        if change.real_ids or not _PSEUDONYM.fullmatch(named)
    }
    return replace(change, **ids)


def _ids_of(change: UserChange) -> dict[str, str]:
    return {
        name: named for name in ("user", "anonymous") if (named := getattr(change, name, None)) is not None
    }
