"""The records of the users topic: what happens to a user besides events. Each is a fact with a time."""

import time
from typing import Annotated

import msgspec

from stream_rec.schema.events import MAX_FUTURE_SECONDS, BadRecord, decode, id_text
from stream_rec.schema.items import MAX_ITEM_BYTES, Interests, parse_interests


class _Change(msgspec.Struct, frozen=True, tag_field="op"):
    user: str  # as stored: see `Settings.stored_id`
    at: Annotated[float, msgspec.Meta(gt=0)]  # epoch seconds

    def record(self) -> tuple[bytes, bytes]:
        """The key and value for the users topic."""
        return self.user.encode(), msgspec.json.encode(self)


class Erase(_Change, frozen=True, tag="erase"):
    pass


class SetInterests(_Change, frozen=True, tag="interests"):
    interests: Interests


class Merge(_Change, frozen=True, tag="merge"):
    anonymous: str


UserChange = Erase | SetInterests | Merge


def parse_user_change(value: bytes | None) -> UserChange:
    """Raises one of `events.RECORD_ERRORS`."""
    change = msgspec.convert(
        decode(value, MAX_ITEM_BYTES, msgspec.json.decode, msgspec.msgpack.decode), UserChange
    )
    id_text(change.user, "user")
    if change.at > time.time() + MAX_FUTURE_SECONDS + 60:
        raise BadRecord("bad_time", "`at` is more than a day ahead")
    if isinstance(change, Merge):
        id_text(change.anonymous, "anonymous")
    if isinstance(change, SetInterests):
        parse_interests(msgspec.structs.asdict(change.interests))
    return change
