"""Where a command gets a list from: the quickest source that can give it."""

import json
from collections.abc import Mapping
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode, urlsplit

from stream_rec.cli.connecting import live_settings
from stream_rec.errors import StreamRecError
from stream_rec.finding import find, read_file

if TYPE_CHECKING:
    from stream_rec.settings import Settings
    from stream_rec.store import Store

_TIMEOUT_SECONDS = 600  # a classic model may have to be fitted first
_CACHEABLE = {"user_id", "item_id", "k", "feed"}


def fetch(
    route: str, parameters: dict[str, Any], config: Path | None, data_dir: Path | None
) -> Mapping[str, Any]:
    """The answer of `GET /v1/<route>`: from `up`'s server, or else the cache, or else ranked here.

    Among the `parameters`, `param` holds the pairs of `list_options.parameter_pairs`.
    """
    found = find(read_file(config), data_dir)
    # Loading the settings would double this command's time, so only a file has them checked first.
    checked = live_settings(config, data_dir) if config else None
    if found.server:
        with suppress(OSError, HTTPException):  # it is being restarted, and Redis can do without it
            key = found.given.get("api_key") or found.given.get("read_key")
            return _from_server(found.server, key, route, parameters | {"details": True})
    settings, store = checked or live_settings(config, data_dir)
    if _is_cached(settings, route, parameters) and (answer := _from_cache(settings, route, parameters)):
        return answer
    return _ranked_here(settings, store, route, parameters | {"details": True})


def _from_server(url: str, key: str | None, route: str, parameters: dict[str, Any]) -> Mapping[str, Any]:
    headers = {"Authorization": f"Bearer {key}".encode(errors="replace")} if key else {}
    pairs = [*parameters.pop("param", ()), *parameters.items()]
    query = urlencode(pairs, doseq=True, errors="replace")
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


def _is_cached(settings: "Settings", route: str, parameters: dict[str, Any]) -> bool:
    if not parameters.keys() <= _CACHEABLE or isinstance(parameters.get("item_id"), list):
        return False
    if "feed" not in parameters:
        return True
    feed = settings.feeds.get(parameters["feed"])
    return feed is not None and feed.cached and feed.seeded == (route == "similar-items")


def _from_cache(settings: "Settings", route: str, parameters: dict[str, Any]) -> Mapping[str, Any] | None:
    """None if the cache has fewer items than were asked for."""
    from stream_rec.client import Client

    options = settings.redis_options.client_options()
    with Client(str(settings.redis), settings.namespace, settings.pseudonym_key, **options) as client:
        lookups: dict[str, Any] = {
            "recommendations": client.recommend,
            "similar-items": client.similar,
            "trending": client.trending,
        }
        found = lookups[route](**parameters)
    if len(found) < parameters["k"]:
        return None
    items = [{"item_id": item, "score": score} for item, score in zip(found, found.scores, strict=True)]
    for item, progress in zip(items, found.progress or (), strict=False):
        item["progress"] = progress
    return {
        "items": items,
        "source": "personal" if found.source == "similar" else found.source,
        "list_id": found.list_id,
        "next_cursor": None,
        "cached": True,
    } | ({"seed": found.seed} if found.seed else {})


def _ranked_here(
    settings: "Settings", store: "Store", route: str, parameters: dict[str, Any]
) -> Mapping[str, Any]:
    """Takes seconds, since it loads the engine as a server would."""
    from pydantic import ValidationError

    from stream_rec.roles.serve.classic_process import ClassicProcess
    from stream_rec.roles.serve.classics import Classics
    from stream_rec.roles.serve.http.list_routes import LIST_ROUTES
    from stream_rec.roles.serve.http.parameters import parameters_in
    from stream_rec.roles.serve.reader import Reader
    from stream_rec.roles.serve.requests import PersonalRequest, faults
    from stream_rec.roles.serve.shared_engine import SharedEngine

    try:
        request = LIST_ROUTES[f"/v1/{route}"].parameters.model_validate(parameters)
    except ValidationError as error:
        raise StreamRecError("; ".join(faults(error.errors()).values())) from None
    live = SharedEngine(settings, store).open()
    reader = Reader(live)
    ask = reader.ask(request, parameters_in(parameters.get("param", ())))
    if isinstance(request, PersonalRequest) and request.is_classic:
        with closing(ClassicProcess()) as process:
            return Classics(live, reader, process).answer(ask)
    return reader.answer_one(ask)
