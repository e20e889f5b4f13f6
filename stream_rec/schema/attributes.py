"""Attributes: named values on items and users, for rules and display. The model never sees them."""

from collections.abc import Mapping
from typing import Any

import msgspec

from stream_rec.schema.events import BadRecord, id_text

MAX_ATTRIBUTES = 500
MAX_ATTRIBUTE_CHARACTERS = 10_000
MAX_ATTRIBUTE_ENTRIES = 1000
MAX_ATTRIBUTES_BYTES = 128 * 1024

Attribute = str | bool | int | float | tuple[str, ...]
Attributes = dict[str, Attribute]
AttributeChanges = dict[str, Attribute | None]  # None clears the attribute


def parse_attribute(name: str, value: Any, field: str = "attributes") -> Attribute | None:
    """Check one value. Whole numbers in a list become text, as they do in tags. Raises BadRecord."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float) and abs(value) < 2**63:
        return value
    if isinstance(value, str) and len(value) <= MAX_ATTRIBUTE_CHARACTERS:
        return value
    if (
        isinstance(value, list | tuple)
        and len(value) <= MAX_ATTRIBUTE_ENTRIES
        and all(type(entry) in (str, int) for entry in value)
    ):
        return tuple(map(str, value))
    raise BadRecord(
        "bad_value",
        f"`{field}.{name}` must be true, false, a finite number, text of up to "
        f"{MAX_ATTRIBUTE_CHARACTERS:,} characters, or a list of up to {MAX_ATTRIBUTE_ENTRIES:,} texts",
    )


def parse_attributes(source: Any) -> AttributeChanges:
    """Check the `attributes` of one record. Raises one of `events.RECORD_ERRORS`."""
    if not isinstance(source, dict):
        raise BadRecord("invalid", "`attributes` must be an object")
    changes = {id_text(name, "attributes"): parse_attribute(name, value) for name, value in source.items()}
    updated_attributes({}, changes)
    return changes


def updated_attributes(attributes: Attributes, changes: Mapping[str, Attribute | None]) -> Attributes:
    """Set the names that `changes` gives and keep the others. Raises BadRecord past the limits."""
    merged = {name: value for name, value in {**attributes, **changes}.items() if value is not None}
    if len(merged) > MAX_ATTRIBUTES or len(msgspec.msgpack.encode(merged)) > MAX_ATTRIBUTES_BYTES:
        raise BadRecord(
            "too_large",
            f"`attributes` may have {MAX_ATTRIBUTES} names and {MAX_ATTRIBUTES_BYTES // 1024} KiB in all",
        )
    return merged
