"""Look up each schema once, and decode the records that name it."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.schema.events import BadRecord
from stream_rec.settings.kafka import KafkaSettings

Decode = Callable[[bytes], Any]

_FRAME_BYTES = 5
_SCHEMA_NOT_FOUND = 40403
_UNKNOWN_SECONDS = 5.0  # for which an id that the registry lacks is not asked for again
_MAX_SCHEMAS = 10_000
_TIMEOUT_SECONDS = 3


class RegistryUnavailable(KafkaUnavailable):
    """The registry did not answer, or refused us. That is no record's fault, so ingest waits."""


class Registry:
    """Every record is decoded with the schema that wrote it, so schemas may evolve in any way."""

    def __init__(self, options: KafkaSettings) -> None:
        password = options.schema_registry_password
        config = {
            "url": options.schema_registry,
            "basic.auth.user.info": password
            and f"{options.schema_registry_username}:{password.get_secret_value()}",
            "ssl.ca.location": options.schema_registry_ca_file and str(options.schema_registry_ca_file),
            "timeout": _TIMEOUT_SECONDS,
            "max.retries": 0,
        }
        self._address = options.schema_registry
        self._client = SchemaRegistryClient({key: v for key, v in config.items() if v is not None})
        self._decoders: dict[bytes, Decode] = {}
        self._unusable: dict[bytes, tuple[float, str]] = {}

    def unframe(self, raw: bytes) -> Any:
        """The record as plain objects. Raises BadRecord or RegistryUnavailable."""
        frame = raw[:_FRAME_BYTES]
        decode = self._decoders.get(frame) or self._learn(frame)
        try:
            return decode(raw[_FRAME_BYTES:])
        except Exception as error:  # the libraries raise whatever their reading of bad bytes runs into
            reason = f"the record does not fit its schema {int.from_bytes(frame)}: {error!r:.200}"
            raise BadRecord("malformed", reason) from None

    def _learn(self, frame: bytes) -> Decode:
        if len(frame) < _FRAME_BYTES or frame[1] & 0x80:
            raise BadRecord("malformed", "the record begins with a zero byte, but no schema's id follows")
        until, reason = self._unusable.get(frame, (0.0, ""))
        if time.monotonic() < until:
            raise BadRecord("unknown_schema", reason)
        if len(self._decoders) + len(self._unusable) >= _MAX_SCHEMAS:
            self._decoders, self._unusable = {}, {}
        try:
            self._decoders[frame] = decode = self._decoder(int.from_bytes(frame))
        except BadRecord as error:
            self._unusable[frame] = time.monotonic() + _UNKNOWN_SECONDS, str(error)
            raise
        return decode

    def _decoder(self, schema_id: int) -> Decode:
        schema = self._ask(lambda: self._client.get_schema(schema_id), schema_id)
        if schema.schema_type == "JSON":
            return msgspec.json.decode
        if schema.schema_type == "PROTOBUF":
            from stream_rec.kafka.schemas.protobuf import decoder

            form = "serialized"  # compiled, which saves us a parser of .proto files
            schema = self._ask(lambda: self._client.get_schema(schema_id, fmt=form), schema_id)
        else:
            from stream_rec.kafka.schemas.avro import decoder

            form = None
        references = self._references(schema, form, schema_id, {})
        try:
            return decoder(schema.schema_str or "", references)
        except Exception as error:
            raise BadRecord(
                "unknown_schema", f"the schema {schema_id} is unreadable: {error!r:.200}"
            ) from None

    def _references(
        self, schema: Schema, form: str | None, root: int, found: dict[str, str]
    ) -> dict[str, str]:
        """The text of all that a schema refers to, by name, each after those that it needs."""
        for reference in schema.references or ():
            if (name := reference.name or "") not in found:
                subject, version = reference.subject or "", reference.version or 1
                ask = partial(self._client.get_version, subject, version, deleted=True, fmt=form)
                referred = self._ask(ask, root).schema
                self._references(referred, form, root, found)
                found[name] = referred.schema_str
        return found

    def _ask(self, request: Callable[[], Any], schema_id: int) -> Any:
        self._client.clear_caches()  # they do not tell one form of a schema from another
        try:
            return request()
        except Exception as error:  # the client passes on those of its HTTP library, and of any odd answer
            if isinstance(error, SchemaRegistryError) and error.error_code == _SCHEMA_NOT_FOUND:
                raise BadRecord("unknown_schema", f"the registry has no schema {schema_id}") from None
            raise RegistryUnavailable(
                f"The schema registry at {self._address} did not give schema {schema_id}: {error!s:.200}"
            ) from None
