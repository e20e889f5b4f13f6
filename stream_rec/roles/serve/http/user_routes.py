"""All that names or shows a user. None of it is open to the read key."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Request, Response

from stream_rec.live.users.export import export_user
from stream_rec.roles.serve.answers import SimilarUsers
from stream_rec.roles.serve.http.backend import Backend
from stream_rec.roles.serve.http.bodies import documented, parsed, read_body, schema_of
from stream_rec.roles.serve.http.replies import Refusal, reply
from stream_rec.roles.serve.records import WireUser, check_user, ignored
from stream_rec.roles.serve.requests import Id, SimilarUsersRequest
from stream_rec.schema.events import RECORD_ERRORS, BadRecord, Rejection

MAX_STATEMENT_BYTES = 128 * 1024  # so that, however it is encoded again, ingest can read the record

_USER = schema_of(WireUser, {"tags": ["horror"], "features": {"romance": 0.9}, "attributes": {"kids": False}})


def held_on(backend: Backend, user_id: str) -> dict[str, Any]:
    """A user's export. It blocks, and raises a 404 if there is none."""
    live = backend.live

    def name_of(key: int) -> str | None:
        with live.lock:
            return live.engine.name_of(key)

    live.require()
    live.sync([backend.store.shards.of(backend.settings.stored_id(user_id))])  # for the newest items' ids
    if held := export_user(backend.settings, backend.store, user_id, name_of):
        return held
    raise Refusal(404, "Nothing is held on this `user_id`.", "user_id")


def router(backend: Backend) -> APIRouter:
    routes, live, writer = APIRouter(tags=["users"]), backend.live, backend.writer

    async def change(work: Callable[..., None], *arguments: Any) -> None:
        live.require()
        await backend.writes.run(work, *arguments)

    @routes.get("/v1/users", response_model=dict[str, Any])
    async def export_a_user(user_id: Id) -> Response:
        """All that is held on a user. 404 if that is nothing."""
        return reply(await backend.reads.run(held_on, backend, user_id))

    @routes.put("/v1/users", response_model=dict[str, Any], openapi_extra=documented(_USER))
    async def describe_a_user(request: Request, user_id: Id) -> Response:
        """`tags` and `features` replace the stated interests, and `{}` clears them.

        `attributes` sets the names that it gives and keeps the others. A null clears one, or all.
        """
        body = parsed(await read_body(request, MAX_STATEMENT_BYTES))
        try:
            statement = check_user(body)
        except RECORD_ERRORS as error:
            raise Refusal(422, Rejection.of(0, error).reason, "body") from None
        try:
            await change(writer.state, user_id, statement)
        except BadRecord as error:
            raise Refusal(422, str(error), "attributes") from None
        answer = msgspec.structs.asdict(statement.interests) if statement.interests else {}
        if "attributes" in body:
            answer["attributes"] = statement.attributes
        return reply(answer | ({"ignored": ignored(statement.dropped)} if statement.dropped else {}))

    @routes.delete("/v1/users", response_model=dict[str, bool])
    async def erase_a_user(user_id: Id) -> Response:
        """Erase a user and the ids merged into them. The answer is the same for an unknown user."""
        await change(writer.erase, user_id)
        return reply({"erased": True})

    @routes.post("/v1/users/merge", response_model=dict[str, bool])
    async def merge_users(user_id: Id, anonymous_id: Id) -> Response:
        """At log-in, give a user the events and interests of the id that they had while anonymous."""
        await change(writer.merge, user_id, anonymous_id)
        return reply({"merged": True})

    @routes.get("/v1/similar-users", response_model=SimilarUsers)
    async def similar_users(request: Annotated[SimilarUsersRequest, Query()]) -> Response:
        """The users whose signals are most like this user's, by their stored ids."""
        return reply(await backend.fits.run(backend.classics.similar_users, request))

    return routes
