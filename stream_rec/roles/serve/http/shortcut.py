"""A short way round FastAPI for good list requests, whose answers cost less than its routing."""

from typing import Any, get_origin
from urllib.parse import unquote_plus

from pydantic import ValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

from stream_rec.errors import StreamRecError
from stream_rec.roles.serve.http.access import ApiKeys, Right
from stream_rec.roles.serve.http.backend import Backend
from stream_rec.roles.serve.http.list_routes import LIST_ROUTES
from stream_rec.roles.serve.http.parameters import CACHE_BUSTER, PARAMETER, parameters_in
from stream_rec.roles.serve.http.replies import Refusal, encode, failed
from stream_rec.roles.serve.requests import ListRequest

_HEADERS = [(b"content-type", b"application/json"), (b"cache-control", b"no-store")]
# For each path, its parameters and whether each can be repeated.
_PARAMETERS = {
    path: {
        name: get_origin(field.annotation) is tuple for name, field in route.parameters.model_fields.items()
    }
    for path, route in LIST_ROUTES.items()
}


class Shortcut:
    """It validates with the routes' own models and calls what they call. All else goes on to `app`."""

    def __init__(self, app: ASGIApp, backend: Backend, keys: ApiKeys) -> None:
        self._app, self._backend, self._keys = app, backend, keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = self._list_request(scope)
        if request is None:
            return await self._app(scope, receive, send)
        try:
            body = encode(await self._backend.list_for(*request))
        except Refusal as refusal:
            return await refusal.response()(scope, receive, send)
        except StreamRecError as error:
            return await failed(error)(scope, receive, send)
        headers = [*_HEADERS, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def _list_request(self, scope: Scope) -> tuple[ListRequest, dict[str, Any]] | None:
        route = LIST_ROUTES.get(scope["path"])
        if not route or scope["method"] != "GET" or self._keys.right_of(dict(scope["headers"])) < Right.READ:
            return None
        known = _PARAMETERS[scope["path"]]
        values: dict[str, Any] = {}
        others = []
        for pair in scope["query_string"].decode("latin-1").split("&"):
            name, _, value = pair.partition("=")
            if "%" in pair or "+" in pair:
                name, value = unquote_plus(name), unquote_plus(value)
            if name not in known:
                if pair and name != CACHE_BUSTER and not name.startswith(PARAMETER):
                    return None
                others.append((name, value))
            elif known[name]:
                values.setdefault(name, []).append(value)
            else:
                values[name] = value
        try:
            return route.parameters.model_validate(values), parameters_in(others)
        except ValidationError:
            return None
