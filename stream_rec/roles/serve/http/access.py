"""Who may call: the keys, and the checks that keep other sites' pages out."""

from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from hmac import compare_digest
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.security import HTTPBearer
from starlette.types import ASGIApp, Receive, Scope, Send

from stream_rec.roles.serve.http.replies import Refusal, reply
from stream_rec.settings import Settings
from stream_rec.settings.http import is_loopback

Headers = Mapping[bytes, bytes]


class Right(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


class ApiKeys:
    def __init__(self, settings: Settings) -> None:
        keys = ((Right.WRITE, settings.api_key), (Right.READ, settings.read_key))
        self._keys = [(right, key.get_secret_value().encode()) for right, key in keys if key]

    def right_of(self, headers: Headers) -> Right:
        if not self._keys:
            return Right.WRITE
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        given = token.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
        return next((right for right, key in self._keys if compare_digest(given, key)), Right.NONE)

    def requiring(self, needed: Right) -> list[Any]:
        """A router's dependencies. They run before any parameter or body is looked at."""

        async def check(request: Request) -> None:
            right = self.right_of(dict(request.scope["headers"]))
            if right == Right.NONE:
                raise Refusal(401, "Send a valid key as `Authorization: Bearer KEY`.", "Authorization")
            if right < needed:
                raise Refusal(
                    403, "This route needs the api_key. The read_key cannot use it.", "Authorization"
                )

        # HTTPBearer is here only to put the scheme in /openapi.json.
        return [Depends(check), Depends(HTTPBearer(auto_error=False))] if self._keys and needed else []

    def router(self) -> APIRouter:
        routes = APIRouter(tags=["state"])

        @routes.get("/v1/access", response_model=dict[str, bool])
        async def access(request: Request) -> Response:
            """Whether the server has `keys`, and whether this caller may `write`."""
            return reply({"keys": bool(self._keys), "write": self.may_write(request)})

        return routes

    def may_write(self, request: Request) -> bool:
        return self.right_of(dict(request.scope["headers"])) == Right.WRITE


class SameSite:
    """Middleware that refuses what a page from another origin makes a visitor's browser send.

    With no key it also checks `Host`: a site that points its own name at 127.0.0.1 (DNS rebinding) is
    same-origin in the browser's eyes. With a key, such a site gains nothing.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._origins = {origin.encode() for origin in settings.http.origins}
        self._hosts = set(settings.http.hosts) if settings.api_key is None else None
        self._is_our_host = lru_cache(maxsize=64)(self._check_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        if not self._is_our_host(headers.get(b"host", b"localhost")):
            refusal = Refusal(403, "Unknown `Host`. Add the name to http.hosts, or set an api_key.", "Host")
        elif self._is_foreign(headers, scope):
            refusal = Refusal(403, "Pages from this `Origin` are refused. See http.origins.", "Origin")
        else:
            return await self._app(scope, receive, send)
        await refusal.response()(scope, receive, send)

    def _check_host(self, header: bytes) -> bool:
        host = header.decode("latin-1").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        return self._hosts is None or name in self._hosts or is_loopback(name)

    def _is_foreign(self, headers: Headers, scope: Scope) -> bool:
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site")
        if origin in self._origins:
            return False
        if (
            site is not None
        ):  # only the browser can set it, and it stays true behind a proxy that changes `Host`
            link_to_dashboard = scope["path"] == "/" and scope["method"] == "GET"
            return site not in (b"same-origin", b"none") and not link_to_dashboard
        return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")
