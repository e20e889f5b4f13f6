"""The routes, put together behind their keys and middleware."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Response
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from stream_rec.roles.serve.http import (
    audience_routes,
    data_routes,
    feed_routes,
    history_routes,
    item_routes,
    list_routes,
    model_routes,
    monitoring_routes,
    state_routes,
    user_routes,
    write_routes,
)
from stream_rec.roles.serve.http.access import ApiKeys, Right, SameSite
from stream_rec.roles.serve.http.backend import Backend
from stream_rec.roles.serve.http.parameters import check_parameters
from stream_rec.roles.serve.http.replies import Problem, handle_errors, reply
from stream_rec.roles.serve.http.shortcut import Shortcut
from stream_rec.store import Unavailable, server

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request was refused. `field` names the cause."},
    503: {"model": Problem, "description": "Redis or Kafka is away, or the server is overloaded. Try again."},
}


def make_app(backend: Backend, in_step: Callable[[], bool]) -> ASGIApp:
    """`in_step` tells whether the server has followed Redis recently."""
    settings, keys = backend.settings, ApiKeys(backend.settings)
    # FastAPI's own routes are left out: its documentation pages load their scripts from another site.
    api = FastAPI(title="stream-rec", version=version("stream-rec"), openapi_url=None)
    handle_errors(api)
    public = APIRouter()

    @public.get("/openapi.json", include_in_schema=False)
    async def schema() -> Response:
        return reply(api.openapi())

    @public.get("/healthz", tags=["probes"], response_model=dict[str, str])
    async def healthz() -> Response:
        """The process answers."""
        return reply({"status": "ok"})

    @public.get("/readyz", tags=["probes"], response_model=dict[str, str])
    async def readyz() -> Response:
        """The process can serve current lists. That needs Redis, but neither Kafka nor any worker."""
        backend.live.require()
        if not in_step():
            raise Unavailable("The server has fallen behind Redis.")
        if settings.http.ready_file and not settings.http.ready_file.exists():
            raise Unavailable(f"Waiting for {settings.http.ready_file.name} to be written.")
        await backend.reads.run(server.require_writable, backend.store.connection)
        return reply({"status": "ready"})

    dashboard, monitoring = monitoring_routes.routers(settings, backend.store)
    feeds, feed_changes = feed_routes.routers(backend)
    for router, right in (
        (public, Right.NONE),
        (dashboard, Right.NONE),
        (list_routes.router(backend), Right.READ),
        (write_routes.router(backend), Right.WRITE),
        (user_routes.router(backend), Right.WRITE),
        (audience_routes.router(backend), Right.WRITE),
        (state_routes.router(backend), Right.READ),
        (feeds, Right.READ),
        (feed_changes, Right.WRITE),
        (monitoring, Right.READ),
        (keys.router(), Right.READ),
        (item_routes.router(backend, keys), Right.READ),
        (history_routes.router(backend), Right.WRITE),
        (model_routes.router(backend), Right.WRITE),
        (data_routes.sources_router(backend), Right.READ),
        (data_routes.letters_router(backend), Right.WRITE),
    ):
        checks = [*keys.requiring(right), Depends(check_parameters)]
        api.include_router(router, dependencies=checks, responses=_PROBLEMS)

    app: ASGIApp = Shortcut(api, backend, keys)
    if settings.http.origins:
        headers = ["Authorization", "X-API-Key"]
        app = CORSMiddleware(app, settings.http.origins, allow_methods=["*"], allow_headers=headers)
    return SameSite(app, settings)
