"""Refuse a query that a route would misread, such as a misspelt filter or an erasure with two ids."""

from difflib import get_close_matches

from fastapi import Request

from stream_rec.roles.serve.http.replies import Refusal

CACHE_BUSTER = "_"  # jQuery and others add it to a URL so that no cache answers
_MAX_QUOTED = 64


async def check_parameters(request: Request) -> None:
    """A dependency for any route. It reads the route's parameters from /openapi.json, so none lists them."""
    if not request.scope["query_string"]:
        return
    method = "get" if request.method == "HEAD" else request.method.lower()
    operation = request.app.openapi()["paths"].get(request.scope["route"].path_format, {}).get(method, {})
    known = {one["name"]: one["schema"] for one in operation.get("parameters", ()) if one["in"] == "query"}
    first_values: dict[str, str] = {}
    for name, value in request.query_params.multi_items():
        if name == CACHE_BUSTER:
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
