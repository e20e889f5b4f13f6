"""Roll the model back, freeze it and thaw it. Each route answers with the versions as they then are."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from stream_rec.live.versions import NoSuchVersion, describe_versions, roll_back
from stream_rec.roles.serve.http.backend import Backend
from stream_rec.roles.serve.http.replies import Refusal, reply


def router(backend: Backend) -> APIRouter:
    routes, store = APIRouter(tags=["model"]), backend.store

    async def change(work: Callable[..., None], *arguments: Any) -> Response:
        backend.live.require()
        await backend.writes.run(work, *arguments)
        return reply(await backend.reads.run(describe_versions, store))

    @routes.post("/v1/model/rollback", response_model=dict[str, Any])
    async def rollback(
        version: Annotated[int, Query(ge=1, description="A kept version, from `GET /v1/model`.")],
    ) -> Response:
        """Make a kept version live and freeze it. Answers once the workers use it, and is safe to repeat."""
        try:
            return await change(roll_back, backend.settings, store, version)
        except NoSuchVersion as error:
            raise Refusal(422, str(error), "version") from None

    @routes.post("/v1/model/freeze", response_model=dict[str, Any])
    async def freeze() -> Response:
        """Keep the live model as it is. Events still change the lists."""
        return await change(store.models.freeze)

    @routes.post("/v1/model/thaw", response_model=dict[str, Any])
    async def thaw() -> Response:
        """Let refits replace the live model again."""
        return await change(store.models.thaw)

    return routes
