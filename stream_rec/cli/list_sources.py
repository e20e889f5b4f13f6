"""Where a command gets a list from: the quickest source that can give it."""

import json
from collections.abc import Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlencode, urlsplit

from stream_rec.errors import StreamRecError
from stream_rec.settings import Settings

_TIMEOUT_SECONDS = 600  # a classic model may have to be fitted first
_CACHEABLE = {"user_id", "item_id", "k"}


def fetch(settings: Settings, route: str, parameters: dict[str, Any]) -> Mapping[str, Any]:
    """The answer of `GET /v1/<route>`: from `up`'s server, or else the cache, or else ranked here."""
    if url := _server_of(settings):
        with suppress(OSError, HTTPException):  # it is being restarted, and Redis can do without it
            return _from_server(url, settings, route, parameters | {"details": True})
    if parameters.keys() <= _CACHEABLE and (answer := _from_cache(settings, parameters)):
        return answer
    return _ranked_here(settings, parameters | {"details": True})


def _server_of(settings: Settings) -> str | None:
    """The address of the `up` in the data folder, if that is the system these settings name."""
    try:
        running = json.loads((settings.data_dir / "endpoints.json").read_text())
    except FileNotFoundError:
        return None
    namespace = running.get("settings", {}).get("namespace", Settings.model_fields["namespace"].default)
    return running["http"] if (running["redis"], namespace) == (settings.redis, settings.namespace) else None


def _from_server(url: str, settings: Settings, route: str, parameters: dict[str, Any]) -> Mapping[str, Any]:
    key = settings.api_key or settings.read_key
    headers = {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
    query = urlencode(parameters, doseq=True, errors="replace")
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=_TIMEOUT_SECONDS)) as connection:
        connection.request("GET", f"/v1/{route}?{query}", headers=headers)
        response = connection.getresponse()
        body = response.read()
    if response.status == 401:
        raise StreamRecError("The server needs its key: set STREAM_REC_API_KEY or STREAM_REC_READ_KEY.")
    if response.getheader("Content-Type") != "application/json":
        raise StreamRecError(f"The server at {url} answered {response.status} {response.reason}.")
    answer = json.loads(body)
    if response.status != 200:
        raise StreamRecError(answer["error"])
    return answer


def _from_cache(settings: Settings, parameters: dict[str, Any]) -> Mapping[str, Any] | None:
    """None if the cache has fewer items than were asked for."""
    from stream_rec.client import Client

    if settings.redis is None:
        return None
    options, k = settings.redis_options.client_options(), parameters["k"]
    with Client(settings.redis, settings.namespace, settings.pseudonym_key, **options) as client:
        if "user_id" in parameters:
            found = client.recommend(parameters["user_id"], k)
        else:
            found = (
                client.similar(parameters["item_id"], k) if "item_id" in parameters else client.trending(k)
            )
    if len(found) < k:
        return None
    return {
        "items": [{"item_id": item, "score": score} for item, score in zip(found, found.scores, strict=True)],
        "source": "trending" if found.source == "trending" else "personal",
        "list_id": found.list_id,
        "next_cursor": None,
        "cached": True,
    }


def _ranked_here(settings: Settings, parameters: dict[str, Any]) -> Mapping[str, Any]:
    """Takes seconds, since it loads the engine as a server would."""
    from stream_rec.store import Store

    store = Store(settings)

    from pydantic import ValidationError

    from stream_rec.serving.classics import Classics
    from stream_rec.serving.live import Live
    from stream_rec.serving.reader import Reader
    from stream_rec.serving.requests import PersonalRequest, SimilarRequest, TrendingRequest, faults

    kind = (
        PersonalRequest
        if "user_id" in parameters
        else SimilarRequest
        if "item_id" in parameters
        else TrendingRequest
    )
    try:
        request = kind.model_validate(parameters)
    except ValidationError as error:
        raise StreamRecError("; ".join(faults(error.errors()).values())) from None
    live = Live(settings, store).open()
    reader = Reader(live)
    if isinstance(request, PersonalRequest) and request.is_classic:
        return Classics(live, reader).answer(request)
    return reader.answer([request])[0]
