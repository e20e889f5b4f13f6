"""Who was active lately, and one user's events a page at a time. None of it is open to the read key."""

from operator import itemgetter
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from stream_rec.roles.serve.http.backend import Backend
from stream_rec.roles.serve.http.replies import reply
from stream_rec.roles.serve.http.user_routes import held_on
from stream_rec.roles.serve.requests import Id

MAX_RECENT, MAX_EVENTS = 100, 1000


def router(backend: Backend) -> APIRouter:
    routes, live = APIRouter(tags=["users"]), backend.live

    @routes.get("/v1/users/recent", response_model=dict[str, Any])
    async def recent_users(k: Annotated[int, Query(ge=1, le=MAX_RECENT)] = 20) -> Response:
        """Users whose profiles changed lately, the latest first. Under load it is a sample of them.

        With `pseudonyms`, these are stored ids, which no other route takes.
        """
        live.require()
        found = await backend.reads.run(backend.store.shards.recent)
        users = [{"user_id": user, "updated_at": at} for user, at in found[:k]]
        return reply({"users": users, "pseudonyms": backend.settings.pseudonym_key is not None})

    def page_of(user_id: str, k: int, offset: int, impressions: bool) -> dict[str, Any]:
        held = held_on(backend, user_id)
        events = [*held["events"], *(event | {"undone": True} for event in held["undone_events"])]
        events = [event for event in events if impressions or event["event"] != "impression"]
        page = sorted(events, key=itemgetter("timestamp"))[::-1][offset : offset + k]
        with live.held() as engine:
            for event in page:
                entry = event["item_id"] and engine.item(event["item_id"])
                event["title"] = entry.title if entry else ""
        about = {name: held[name] for name in ("updated_at", "variant", "interests", "attributes")}
        return about | {"total": len(events), "events": page}

    @routes.get("/v1/users/history", response_model=dict[str, Any])
    async def history(
        user_id: Id,
        k: Annotated[int, Query(ge=1, le=MAX_EVENTS)] = 20,
        offset: Annotated[int, Query(ge=0, description="How many newer events to pass over.")] = 0,
        impressions: Annotated[bool, Query(description="Count and list impressions too.")] = False,
    ) -> Response:
        """A user's attributes, and their events with titles, the latest first. 404 if nothing is held."""
        return reply(await backend.reads.run(page_of, user_id, k, offset, impressions))

    return routes
