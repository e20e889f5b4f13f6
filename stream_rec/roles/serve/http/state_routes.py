"""The state of the system, the model and the catalogue."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Response

from stream_rec.engine.ranking.blend import LearnedBlend
from stream_rec.live.catalogue import read_items
from stream_rec.live.health.status import Status
from stream_rec.live.versions import describe_versions
from stream_rec.roles.serve.http.backend import Backend
from stream_rec.roles.serve.http.replies import reply
from stream_rec.roles.serve.requests import MAX_IDS, Id
from stream_rec.store.snapshots import MODEL


def router(backend: Backend) -> APIRouter:
    routes, live, store = APIRouter(tags=["state"]), backend.live, backend.store
    reporter = Status(backend.settings, store)

    async def read(work: Callable[[], Any]) -> Response:
        live.require()
        return reply(await backend.reads.run(work))

    def live_model() -> dict[str, Any]:
        manifest, pinned = store.snapshots.manifest(MODEL), backend.settings.ranking.weights
        with live.held() as engine:
            unfitted = {"version": 0, "fitted_at": None, "weights": engine.model.blend_weights()}
            learned = isinstance(engine.model.blend, LearnedBlend)
        details = manifest.details if manifest else unfitted
        return describe_versions(store) | details | {"pinned": pinned or None, "learned": learned}

    def entries(item_ids: list[str]) -> dict[str, Any]:
        found = read_items(store, list(dict.fromkeys(item_ids)))
        items = [msgspec.structs.asdict(item) for item in found if item and not item.deleted]
        for item in items:
            del item["text_vector"]  # derived, and of no use outside
        return {"items": items}

    @routes.get("/v1/status", response_model=dict[str, Any])
    async def status() -> Response:
        """Lag, totals of events by outcome, the model, the workers and alerts."""
        return await read(reporter.read)

    @routes.get("/v1/model", response_model=dict[str, Any])
    async def model() -> Response:
        """The live model: each scorer's share in `weights`, and in `pinned` any that replace them.

        Until a blend is `learned`, the shares are the defaults.
        `versions` has the live version and the kept ones, and `frozen` tells whether refits are held back.
        """
        return await read(live_model)

    @routes.get("/v1/items", response_model=dict[str, list[dict[str, Any]]])
    async def items(item_id: Annotated[list[Id], Query(max_length=MAX_IDS)]) -> Response:
        """The catalogue entries of those items that have one."""
        return await read(lambda: entries(item_id))

    return routes
