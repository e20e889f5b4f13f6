"""CloudEvents 1.0, in the structured and the binary mode of its Kafka binding."""

import base64
from collections.abc import Sequence
from typing import Any

import msgspec

from stream_rec.settings.sources import FIELDS
from stream_rec.sources.presets.preset import Preset, Record

Headers = Sequence[tuple[str, bytes | None]]


def structured(value: Any, headers: Headers) -> Any:
    """A record in binary mode has only the data as its value, and the rest in headers that begin `ce_`."""
    if type(value) is dict and "specversion" in value:
        return value
    envelope = {name[3:]: text.decode() for name, text in headers if name.startswith("ce_") and text}
    return envelope | {"data": value}


def _unwrap(record: Record) -> Record:
    record = dict(record)
    if "data_base64" in record:
        record["data"] = msgspec.json.decode(base64.b64decode(record["data_base64"]))
    if record.get("id"):  # an id is unique only within its source
        record["event_id"] = f"{record.get('source')} {record['id']}"
    return record


def _in_data(field: str) -> list[str]:
    first, *others = field.split("_")
    return [f"data.{name}" for name in dict.fromkeys([field, first + "".join(map(str.title, others))])]


CLOUDEVENTS = Preset(
    recognises=lambda record: "specversion" in record,
    unwrap=_unwrap,
    fields={field: _in_data(field) for fields in FIELDS.values() for field in fields}
    | {"event": ["data.event", "type"], "timestamp": ["data.timestamp", "time"]},
    attributes_under="data",
)
