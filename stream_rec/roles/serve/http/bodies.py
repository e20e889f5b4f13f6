"""Request bodies: read within their limits, and described for /openapi.json."""

import json
from typing import Any, TypeVar

import msgspec
from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect

from stream_rec.roles.serve.http.replies import Refusal

MAX_BODY_BYTES = 10 * 2**20
MAX_BATCH = 10_000

_Model = TypeVar("_Model", bound=BaseModel)


async def read_body(request: Request, limit: int = MAX_BODY_BYTES) -> bytearray:
    """A body that declares over `limit` bytes is refused unread, and any other as soon as it has more."""
    too_large = Refusal(413, f"The body is over this route's limit of {limit:,} bytes.", "body")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
    except ClientDisconnect:
        raise Refusal(400, "The body was cut short.", "body") from None
    return body


def parsed(body: bytearray) -> Any:
    # The standard parser takes NaN and lone surrogates, so that they cost only the record that has them.
    try:
        return json.loads(body)
    except RecursionError:
        raise Refusal(400, "The body is nested too deeply.", "body") from None
    except ValueError as error:
        raise Refusal(400, f"The body is not JSON: {error}", "body") from None


async def validated_body(request: Request, model: type[_Model], limit: int) -> _Model:
    try:
        return model.model_validate(parsed(await read_body(request, limit)))
    except ValidationError as error:
        raise Refusal.invalid(error.errors()) from None


def batch_of(body: bytearray) -> list[Any]:
    objects = parsed(body)
    if isinstance(objects, dict):
        return [objects]
    if not isinstance(objects, list):
        raise Refusal(422, "The body must be an object or an array of objects.", "body")
    if len(objects) > MAX_BATCH:
        raise Refusal(413, f"The body has {len(objects):,} objects; the limit is {MAX_BATCH:,}.", "body")
    return objects


def schema_of(struct: type[msgspec.Struct], example: dict[str, Any]) -> dict[str, Any]:
    [schema] = msgspec.json.schema_components([struct])[1].values()
    return schema | {"title": struct.__name__.removeprefix("Wire"), "examples": [example]}


def one_or_many(schema: dict[str, Any]) -> dict[str, Any]:
    return {"oneOf": [schema, {"type": "array", "items": schema, "maxItems": MAX_BATCH}]}


def documented(body: dict[str, Any] | type[BaseModel]) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its body itself."""
    schema = body if isinstance(body, dict) else body.model_json_schema()
    schema = _inlined(schema, schema.get("$defs", {}))
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def _inlined(part: Any, definitions: dict[str, Any]) -> Any:
    """A schema's own references would lead nowhere once it is a part of /openapi.json."""
    if isinstance(part, list):
        return [_inlined(one, definitions) for one in part]
    if not isinstance(part, dict):
        return part
    whole = definitions[part["$ref"].rpartition("/")[2]] | part if "$ref" in part else part
    return {name: _inlined(one, definitions) for name, one in whole.items() if name not in ("$ref", "$defs")}
