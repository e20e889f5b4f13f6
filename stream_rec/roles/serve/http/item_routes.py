"""Finding an item, and how it is doing."""

import math
import time
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response

from stream_rec.engine.state.table import BORN, CRITICS, FANS, NEWEST, SEEN, SQUARES, TREND
from stream_rec.engine.state.trends import HALF_LIVES
from stream_rec.ids import MAX_ID_BYTES, item_key
from stream_rec.roles.serve.http.access import ApiKeys
from stream_rec.roles.serve.http.backend import Backend
from stream_rec.roles.serve.http.replies import Refusal, reply
from stream_rec.roles.serve.item_search import search_items
from stream_rec.roles.serve.requests import Id

MAX_FOUND = 100


def router(backend: Backend, keys: ApiKeys) -> APIRouter:
    routes, live = APIRouter(tags=["items"]), backend.live

    @routes.get("/v1/items/search", response_model=dict[str, list[dict[str, Any]]])
    async def search(
        request: Request,
        q: Annotated[str, Query(max_length=MAX_ID_BYTES, description="Words of a title, or an id.")] = "",
        k: Annotated[int, Query(ge=1, le=MAX_FOUND)] = 20,
    ) -> Response:
        """Items by title, the popular ones first. Only the api_key finds those that may not be shown."""
        shown_at = None if keys.may_write(request) else time.time()
        found = await backend.searches.run(search_items, live, q, k, shown_at)
        fields = ("item_id", "title", "tags", "hidden", "published_at", "expires_at")
        return reply({"items": [{name: getattr(item, name) for name in fields} for item in found]})

    def trend_of(item_id: str) -> dict[str, Any]:
        with live.held() as engine:
            trends = engine.evidence.trends
            [slot] = trends.table.find(np.array([item_key(item_id)], np.uint64))
            if slot < 0 and engine.item(item_id) is None:
                raise Refusal(404, "Nothing is known of this `item_id`.", "item_id")
            stats = trends.table.stats[slot].copy()
            # A steady r fans a second add up to a decayed count of r * half-life / ln 2.
            rates = stats[TREND:SQUARES].clip(0) * trends.fading() * math.log(2) / HALF_LIVES
        return {
            "users": int(stats[SEEN]),
            "fans": int(stats[FANS]),
            "critics": int(stats[CRITICS]),
            "first_at": float(stats[BORN]) or None,
            "last_fan_at": float(stats[NEWEST]) or None,
            "as_of": engine.clock or None,
            "rates": [
                {"half_life_seconds": half_life, "fans_per_day": round(rate * 86400, 3)}
                for half_life, rate in zip(HALF_LIVES.tolist(), rates.tolist(), strict=True)
            ],
        }

    @routes.get("/v1/items/trend", response_model=dict[str, Any])
    async def trend(item_id: Id) -> Response:
        """An item's users, fans and critics, and its new fans a day at each half-life. 404 if unknown."""
        return reply(await backend.reads.run(trend_of, item_id))

    return routes
