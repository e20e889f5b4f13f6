"""The demo's side of the HTTP API. It is an app like any other."""

import json
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from stream_rec.errors import StreamRecError
from stream_rec.settings import Settings

_TIMEOUT_SECONDS = 30


class Refused(StreamRecError):
    """The server has answered with a 4xx."""


class Api:
    """Thread-safe."""

    def __init__(self, url: str, settings: Settings) -> None:
        self._url = url
        self._opener = build_opener(ProxyHandler({}))  # a proxy could not reach this machine's loopback
        self._headers = {"Content-Type": "application/json"}
        if settings.api_key:
            self._headers["Authorization"] = f"Bearer {settings.api_key.get_secret_value()}"

    def get(self, path: str, **query: Any) -> Any:
        return self._call(f"{path}?{urlencode(query)}", None)

    def post(self, path: str, objects: list[dict[str, Any]]) -> Any:
        """Returns once the next read reflects them."""
        return self._call(f"{path}?wait=true", json.dumps(objects).encode())

    def _call(self, target: str, body: bytes | None) -> Any:
        request = Request(self._url + target, body, self._headers)
        try:
            with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as answer:
                return json.load(answer)
        except (OSError, HTTPException) as error:
            kind = Refused if isinstance(error, HTTPError) and error.code < 500 else StreamRecError
            raise kind(f"{target.partition('?')[0]} failed: {error}") from None
