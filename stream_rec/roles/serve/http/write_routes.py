"""Events and catalogue edits."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from stream_rec.roles.serve.answers import Receipt
from stream_rec.roles.serve.http.backend import Backend
from stream_rec.roles.serve.http.bodies import batch_of, documented, one_or_many, read_body, schema_of
from stream_rec.roles.serve.http.replies import Refusal, reply
from stream_rec.roles.serve.requests import MAX_IDS, Id
from stream_rec.roles.serve.retractions import RetractRequest
from stream_rec.schema.events import BadRecord, WireEvent
from stream_rec.schema.items import WireItem
from stream_rec.store.retractions import TooManyRules

Wait = Annotated[bool, Query(description="Answer once this is applied and the next read reflects it.")]

_EVENTS = one_or_many(schema_of(WireEvent, {"user_id": "ana", "item_id": "alien", "event": "click"}))
_ITEMS = one_or_many(schema_of(WireItem, {"item_id": "alien", "title": "Alien", "tags": ["horror"]}))


def router(backend: Backend) -> APIRouter:
    routes = APIRouter(tags=["writes"])

    async def take(request: Request, write: Callable[[Sequence[Any], bool], Receipt], wait: bool) -> Response:
        # Without this, a call that has to wait for Redis would take the whole of Kafka's timeout to fail.
        if wait or backend.settings.embedded_broker:
            backend.live.require()
        body = await read_body(request)
        return _reply(await backend.writes.run(lambda: write(batch_of(body), wait)))

    @routes.post("/v1/events", response_model=Receipt, openapi_extra=documented(_EVENTS))
    async def send_events(request: Request, wait: Wait = False) -> Response:
        """A bad event costs no other. The answer is 422 only if none was accepted."""
        return await take(request, backend.writer.events, wait)

    @routes.delete("/v1/events", response_model=dict[str, int])
    async def retract_events(request: Annotated[RetractRequest, Query()]) -> Response:
        """Take back the events that match all that is given. At least one condition is needed."""
        backend.live.require()
        try:
            return reply({"retracted": await backend.writes.run(backend.writer.retract, request)})
        except (BadRecord, TooManyRules) as error:
            raise Refusal(422, str(error)) from None

    @routes.post("/v1/items", response_model=Receipt, openapi_extra=documented(_ITEMS))
    async def send_items(request: Request, wait: Wait = False) -> Response:
        """Set the fields that are given and keep the others. A null clears a field."""
        return await take(request, backend.writer.items, wait)

    @routes.delete("/v1/items", response_model=Receipt)
    async def delete_items(item_id: Annotated[list[Id], Query(max_length=MAX_IDS)]) -> Response:
        """Remove items from the catalogue and from every list. Answers once that is applied."""
        backend.live.require()
        deletions = [{"item_id": deleted, "deleted": True} for deleted in item_id]
        return _reply(await backend.writes.run(backend.writer.items, deletions, True))

    return routes


def _reply(receipt: Receipt) -> Response:
    if receipt["rejected"] and not receipt["accepted"]:
        return reply({"error": receipt["rejected"][0]["reason"], **receipt}, 422)
    return reply(receipt)
