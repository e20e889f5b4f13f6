"""Debezium's change events for a table: whole, or flattened by its ExtractNewRecordState."""

import base64
from typing import Any

from stream_rec.schema.events import BadRecord
from stream_rec.sources.presets.preset import Ignored, Preset, Record

DELETED = "__deleted"  # every unwrapped row says here whether the table still has it
_UNCHANGED = "__debezium_unavailable_value"  # PostgreSQL does not repeat a large value in an update
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_MAX_DAYS = 3_000_000  # past the year 9999 as days, and within the first weeks of 1970 as seconds


def _unwrap(record: Record) -> Record:
    """The row after the change, or before a deletion."""
    schema = record.get("schema") if record.keys() == {"schema", "payload"} else None
    change = record["payload"] if record.keys() == {"schema", "payload"} else record
    if type(change) is not dict:
        raise Ignored("the change has no payload")
    if _is_envelope(change):
        if change["op"] == "m":
            raise Ignored("a message in the database's log")
        if change["op"] == "t":
            raise BadRecord("invalid", "the table was truncated, which names no rows: delete them by id")
        deleted = change["op"] == "d"
        side = "before" if deleted else "after"
        row, schema = change.get(side), _parts(schema).get(side)
        if type(row) is not dict:
            raise BadRecord("invalid", f"`{side}` must hold the row")
        source = change.get("source")
        row = row | {"__source_ts_ms": source.get("ts_ms") if type(source) is dict else None}
    else:
        row, deleted = change, change.get(DELETED) in ("true", True)
    columns = _parts(schema)
    values = {name: _value(value, columns.get(name, {})) for name, value in row.items()}
    return {name: v for name, v in values.items() if v not in (_UNCHANGED, [_UNCHANGED])} | {DELETED: deleted}


def _is_envelope(record: Record) -> bool:
    return "op" in record and ("after" in record or "before" in record or type(record.get("source")) is dict)


def _parts(schema: Any) -> dict[str, Record]:
    fields = schema.get("fields") if type(schema) is dict else None
    return {part.get("field", ""): part for part in fields or () if type(part) is dict}


def _value(value: Any, column: Record) -> Any:
    """Decimals travel as the bytes of a whole number, with a scale in the schema or beside them."""
    if type(value) is dict and value.keys() == {"scale", "value"}:
        value, scale = value["value"], value["scale"]
    elif type(value) is str and column.get("name") == _DECIMAL and type(column.get("parameters")) is dict:
        scale = column["parameters"].get("scale", 0)
    else:
        return value
    packed = base64.b64decode(value) if type(value) is str else value
    return float(f"{int.from_bytes(packed, signed=True)}e{-int(scale)}")


def as_time(value: Any) -> Any:
    """A DATE column travels as days since 1970."""
    return value * 86400 if type(value) is int and value < _MAX_DAYS else value


DEBEZIUM = Preset(
    recognises=lambda record: _is_envelope(record) or record.keys() == {"schema", "payload"},
    unwrap=_unwrap,
    fields={"title": ["title", "name"]},
)
