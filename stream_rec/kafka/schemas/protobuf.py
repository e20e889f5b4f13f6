"""Protobuf messages as plain objects, under the field names of their .proto file."""

import base64
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

# Puts the types that Confluent's serializers never register, such as Timestamp, into the default pool.
import confluent_kafka.schema_registry.common.protobuf  # noqa: F401
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto

_WRAPPERS = "google/protobuf/wrappers.proto"
_STRUCTS = "google/protobuf/struct.proto"


def decoder(text: str, references: Mapping[str, str]) -> Callable[[bytes], Any]:
    """`text` and the references are FileDescriptorProtos in base64."""
    pool, added = descriptor_pool.DescriptorPool(), {}

    def add(name: str, encoded: str | None) -> Any:
        if name not in added:
            known = None if encoded else descriptor_pool.Default().FindFileByName(name).serialized_pb
            file = FileDescriptorProto.FromString(known or base64.b64decode(encoded or ""))
            file.name = name
            for needed in file.dependency:
                add(needed, references.get(needed))
            pool.Add(file)
            added[name] = file
        return added[name]

    root = add("the record's schema", text)

    @cache
    def message_class(indexes: tuple[int, ...]) -> Any:
        names, messages = [root.package] if root.package else [], root.message_type
        for index in indexes:
            names.append(messages[index].name)
            messages = messages[index].nested_type
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(".".join(names)))

    def decode(payload: bytes) -> Any:
        # The frame goes on with the message's place in the file: a count, then that many indexes.
        count, at = _zigzag(payload, 0)
        indexes = []
        for _ in range(count):
            index, at = _zigzag(payload, at)
            indexes.append(index)
        return _plain(message_class(tuple(indexes) or (0,)).FromString(payload[at:]))

    return decode


def _zigzag(payload: bytes, at: int) -> tuple[int, int]:
    """The varint at a place, which may not be negative, and the place after it."""
    number = 0
    for size, byte in enumerate(payload[at : at + 5]):
        number |= (byte & 0x7F) << 7 * size
        if byte < 0x80 and not number & 1:
            return number >> 1, at + size + 1
    raise ValueError("the message's indexes are damaged")


def _plain(message: Any) -> Any:
    """A field that the writer cannot leave out has its zero, as in any Protobuf reader."""
    kind = message.DESCRIPTOR
    if kind.full_name in ("google.protobuf.Timestamp", "google.protobuf.Duration"):
        return message.seconds + message.nanos / 1e9
    if kind.file.name == _WRAPPERS:
        return message.value
    if kind.file.name == _STRUCTS:
        return json_format.MessageToDict(message)
    record: dict[str, Any] = {}
    for field in kind.fields:
        if field.has_presence and not message.HasField(field.name):
            continue
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            inner = field.message_type.fields_by_name["value"]
            record[field.name] = {str(key): _value(inner, value[key]) for key in value}
        else:
            record[field.name] = (
                [_value(field, one) for one in value] if field.is_repeated else _value(field, value)
            )
    return record


def _value(field: Any, value: Any) -> Any:
    if field.message_type:
        return _plain(value)
    if field.enum_type and value in field.enum_type.values_by_number:
        return field.enum_type.values_by_number[value].name
    return value
