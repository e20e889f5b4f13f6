"""The wire schema of catalogue entries and of users' stated interests."""

import math
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType

from stream_rec.schema.attributes import Attributes, parse_attributes, updated_attributes
from stream_rec.schema.events import BadRecord, decode, epoch_seconds, id_text

MAX_ITEM_BYTES = 512 * 1024
MAX_TAGS = 1000
MAX_FEATURES = 1000
MAX_EMBEDDING = 8192
TEXT_MODEL_BYTES = 4

Tags = Annotated[list[str | int], Meta(max_length=MAX_TAGS)] | str
Features = Annotated[dict[str, float], Meta(max_length=MAX_FEATURES)]


class Item(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A whole catalogue entry, as stored."""

    item_id: str
    title: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()
    features: dict[str, float] = {}
    embedding: tuple[float, ...] = ()
    hidden: bool = False
    expires_at: float | None = None  # epoch seconds
    deleted: bool = False
    attributes: Attributes = {}
    published_at: float | None = None  # epoch seconds
    first_seen: float | None = None  # when the entry was first stored
    # The title and description as a sentence model embeds them: TEXT_MODEL_BYTES that tell which model it
    # was, and then an int8 for each dimension.
    text_vector: bytes = b""

    @property
    def text(self) -> str:
        """What `text_vector` is made from."""
        return f"{self.title}\n{self.description}".strip()

    @property
    def blocked_from(self) -> float:
        """The wall time from which the item may not be shown."""
        if self.hidden or self.deleted:
            return 0.0
        return math.inf if self.expires_at is None else self.expires_at


class Interests(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    tags: tuple[str, ...] = ()
    features: dict[str, float] = {}


class ItemChange(msgspec.Struct, frozen=True):
    """The fields that one record sets. The others keep their values."""

    item_id: str
    fields: dict[str, Any]

    def applied_to(self, item: Item | None) -> Item:
        """The entry after this change. Raises BadRecord if its attributes would pass their limits.

        A deleted item comes back only with a title or `deleted: false`. Prices and stock are often sent by
        systems that have not heard of the deletion.
        """
        fields = self.fields
        revives = fields.get("title") or "deleted" in fields
        if fields.get("deleted") or (item and item.deleted and not revives):
            return Item(self.item_id, deleted=True)
        if item is None or item.deleted:
            item = Item(self.item_id)
        if fields.get("attributes"):
            fields = fields | {"attributes": updated_attributes(item.attributes, fields["attributes"])}
        changed = msgspec.structs.replace(item, **fields)
        outdated = item.text_vector and changed.text != item.text
        return msgspec.structs.replace(changed, text_vector=b"") if outdated else changed


class WireInterests(msgspec.Struct, kw_only=True):
    tags: Tags | UnsetType | None = UNSET
    features: Features | UnsetType | None = UNSET


class WireItem(WireInterests):
    item_id: str | int
    title: Annotated[str, Meta(max_length=2000)] | UnsetType | None = UNSET
    description: Annotated[str, Meta(max_length=100_000)] | UnsetType | None = UNSET
    embedding: Annotated[tuple[float, ...], Meta(max_length=MAX_EMBEDDING)] | UnsetType | None = UNSET
    hidden: bool | UnsetType | None = UNSET
    expires_at: Any = UNSET
    published_at: Any = UNSET
    deleted: bool | UnsetType | None = UNSET
    attributes: dict[str, Any] | UnsetType | None = UNSET


def parse_item(source: Any) -> ItemChange:
    """Check one item object; a null clears its field. Raises one of `events.RECORD_ERRORS`."""
    wire = msgspec.convert(source, WireItem, strict=False)
    if wire.deleted is None:  # says nothing, and so must not bring the item back
        wire.deleted = UNSET
    if isinstance(wire.attributes, dict):
        wire.attributes = parse_attributes(wire.attributes) or UNSET
    return ItemChange(id_text(wire.item_id, "item_id"), _given_fields(wire))


def parse_item_record(key: bytes | None, value: bytes | None) -> ItemChange:
    """Check one Kafka record. A key with no value deletes that item."""
    if value is None and key:
        return parse_item({"item_id": key.decode(), "deleted": True})
    return parse_item(decode(value, MAX_ITEM_BYTES, msgspec.json.decode, msgspec.msgpack.decode))


def parse_interests(source: Any) -> Interests:
    """Check a user's `tags` and `features`. Raises one of `events.RECORD_ERRORS`."""
    return Interests(**_given_fields(msgspec.convert(source, WireInterests, strict=False)))


def _given_fields(wire: WireInterests) -> dict[str, Any]:
    blank = Item("")
    fields = {
        name: getattr(blank, name) if value is None else value
        for name, value in msgspec.structs.asdict(wire).items()
        if value is not UNSET and name != "item_id"
    }
    if "tags" in fields:
        tags = fields["tags"]
        if isinstance(tags, str):
            tags = [tag.strip() for tag in tags.split("|")]
        fields["tags"] = tuple(dict.fromkeys(id_text(tag, "tags") for tag in tags if tag != ""))
        if len(fields["tags"]) > MAX_TAGS:
            raise BadRecord("invalid", f"`tags` may have at most {MAX_TAGS} entries")
    for name in ("expires_at", "published_at"):
        if fields.get(name) is not None:
            fields[name] = epoch_seconds(fields[name], name)
    for name in fields.get("features", ()):
        id_text(name, "features")
    _check_numbers(fields.get("features", {}).values(), "features")
    _check_numbers(fields.get("embedding", ()), "embedding")
    return fields


def _check_numbers(numbers: Iterable[float], field: str) -> None:
    # Larger numbers would overflow when squared in 32-bit vectors.
    if not all(abs(number) <= 1e15 for number in numbers):
        raise BadRecord("bad_value", f"`{field}` must hold finite numbers no larger than 1e15")
