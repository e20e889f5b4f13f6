"""Refuse a query that a route would misread, such as a misspelt filter or an erasure with two ids."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from fastapi import Request

from stream_rec.conditions.values import Untyped
from stream_rec.ids import MAX_ID_BYTES
from stream_rec.roles.serve.http.replies import Refusal

CACHE_BUSTER = "_"  # jQuery and others add it to a URL so that no cache answers
PARAMETER = "param."  # `param.max_price=5` gives a condition's `:max_price`
TAKES_PARAMETERS = {"x-takes-param": True}  # the `openapi_extra` of a route that reads them
_MAX_QUOTED = 64


def parameters_in(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """The values for conditions among a query's names and values. One that is repeated is a list."""
    found: dict[str, list[Untyped]] = {}
    for name, value in pairs:
        if name.startswith(PARAMETER):
            found.setdefault(name.removeprefix(PARAMETER)[:MAX_ID_BYTES], []).append(Untyped(value))
    return {name: tuple(values) if values[1:] else values[0] for name, values in found.items()}


async def check_parameters(request: Request) -> None:
    """A dependency for any route. It reads the route's parameters from /openapi.json, so none lists them."""
    if not request.scope["query_string"]:
        return
    method = "get" if request.method == "HEAD" else request.method.lower()
    operation = request.app.openapi()["paths"].get(request.scope["route"].path_format, {}).get(method, {})
    known = {one["name"]: one["schema"] for one in operation.get("parameters", ()) if one["in"] == "query"}
    first_values: dict[str, str] = {}
    for name, value in request.query_params.multi_items():
        if name == CACHE_BUSTER or (
            name.startswith(PARAMETER) and TAKES_PARAMETERS.items() <= operation.items()
        ):
            continue
        if name not in known:
            raise _unknown(name[:_MAX_QUOTED], list(known))
        # A read takes the last value, and shows its caller the result. A write could not be taken back.
        if method != "get" and first_values.setdefault(name, value) != value and not _is_list(known[name]):
            raise Refusal(422, f"`{name}` takes one value, and was given several.", name)


def _is_list(schema: dict) -> bool:
    return any(choice.get("type") == "array" for choice in schema.get("anyOf", [schema]))


def _unknown(name: str, known: list[str]) -> Refusal:
    if nearest := get_close_matches(name.lower(), known, n=1):
        advice = f"Did you mean `{nearest[0]}`?"
    else:
        advice = f"This route takes {', '.join(f'`{one}`' for one in known) or 'none'}."
    return Refusal(422, f"Unknown parameter `{name}`. {advice}", name)
