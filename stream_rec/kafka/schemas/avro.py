"""Avro records as plain objects."""

import json
from collections.abc import Callable, Mapping
from io import BytesIO
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS


def _decimal(packed: bytes, schema: Any, _: Any) -> float:
    return float(f"{int.from_bytes(packed, signed=True)}e{-schema.get('scale', 0)}")


# Records are to look as they would in JSON: decimals as floats, dates as epoch seconds, and the other
# logical types as what they are written in. That also saves building a datetime for each event.
_PLAIN = {"decimal": "plain-decimal", "date": "plain-date"}
LOGICAL_READERS["bytes-plain-decimal"] = LOGICAL_READERS["fixed-plain-decimal"] = _decimal
LOGICAL_READERS["int-plain-date"] = lambda days, *_: days * 86400


def _plain(node: dict[str, Any]) -> dict[str, Any]:
    node.pop("default", None)  # only a reader with another schema needs them, and not all are valid
    logical = node.pop("logicalType", None)
    return node | {"logicalType": _PLAIN[logical]} if logical in _PLAIN else node


def decoder(text: str, references: Mapping[str, str]) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    for part in references.values():
        fastavro.parse_schema(json.loads(part, object_hook=_plain), named)
    # A record of one field is written as that field alone. fastavro keeps only a record's parsed form,
    # and a topic of several event types has a union at the top.
    field = {"name": "value", "type": json.loads(text, object_hook=_plain)}
    schema = fastavro.parse_schema({"type": "record", "name": "StreamRecValue", "fields": [field]}, named)

    def decode(payload: bytes) -> Any:
        buffer = BytesIO(payload)
        record: Any = fastavro.schemaless_reader(buffer, schema)
        if buffer.tell() != len(payload):
            raise ValueError("bytes are left over")
        return record["value"]

    return decode
