"""The dashboard, its data, and the Prometheus page."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import FileResponse, JSONResponse

import stream_rec
from stream_rec.live.health.experiments import results
from stream_rec.live.health.prometheus import CONTENT_TYPE, exposition
from stream_rec.live.health.status import Status
from stream_rec.roles.serve.metrics_history import MetricsHistory
from stream_rec.settings import Settings
from stream_rec.store import Store

_FOLDER = Path(__file__).parent / "dashboard"
_VENDOR = Path(stream_rec.__file__).parent / "vendor"
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def routers(settings: Settings, store: Store) -> tuple[APIRouter, APIRouter]:
    """The routes that need no key, since they hold no data, and those that do."""
    public, private = APIRouter(include_in_schema=False), APIRouter(tags=["monitoring"])
    assets = {path.name: path for path in (*_FOLDER.iterdir(), *_VENDOR.iterdir()) if path.suffix in _TYPES}
    status, history = Status(settings, store), MetricsHistory(settings)

    @public.get("/")
    def dashboard() -> Response:
        return FileResponse(_FOLDER / "index.html", headers=_HEADERS)

    @public.get("/assets/{name}")
    def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404, "No such asset")
        return FileResponse(assets[name], headers=_HEADERS, media_type=_TYPES[assets[name].suffix])

    @private.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def prometheus() -> Response:
        """The system's totals, for Prometheus."""
        return Response(exposition(None, status), media_type=CONTENT_TYPE)

    @private.get("/v1/metrics", response_model=list[dict[str, Any]])
    def metrics(
        since: Annotated[float, Query(allow_inf_nan=False, description="Epoch seconds.")] = 0,
    ) -> Response:
        """The latest records of the metrics topic, oldest first: at most 300."""
        return JSONResponse(history.since(since))

    @private.get("/v1/experiment", response_model=dict[str, Any])
    def experiment() -> Response:
        """Click-through, completion and skip rates by variant and position, with 95% intervals."""
        return JSONResponse(results(settings, store))

    return public, private
