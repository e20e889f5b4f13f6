"""The routes that answer with a list of items."""

from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError

from stream_rec.roles.serve.answers import ListAnswer
from stream_rec.roles.serve.http.backend import Backend, require_visitor
from stream_rec.roles.serve.http.bodies import documented, parsed, read_body
from stream_rec.roles.serve.http.replies import Refusal, reply
from stream_rec.roles.serve.requests import (
    Id,
    ListRequest,
    PersonalRequest,
    RerankRequest,
    SimilarRequest,
    TrendingRequest,
)

MAX_RERANK_BYTES = 2**20


class ListRoute(NamedTuple):
    parameters: type[ListRequest]
    name: str
    description: str


LIST_ROUTES = {
    "/v1/recommendations": ListRoute(
        PersonalRequest, "recommendations", "A user's or a visitor's list. An unknown user gets trending."
    ),
    "/v1/similar-items": ListRoute(
        SimilarRequest, "similar_items", "Items like this one, then trending ones."
    ),
    "/v1/trending": ListRoute(TrendingRequest, "trending", "What is trending."),
}


def router(backend: Backend) -> APIRouter:
    routes = APIRouter(tags=["lists"])

    def add(path: str, route: ListRoute) -> None:
        async def get_list(request: Annotated[route.parameters, Query()]) -> Response:  # type: ignore[name-defined]
            return reply(await backend.list_for(request))

        routes.get(path, name=route.name, description=route.description, response_model=ListAnswer)(get_list)

    for path, route in LIST_ROUTES.items():
        add(path, route)

    @routes.post(
        "/v1/rerank", response_model=ListAnswer, openapi_extra=documented(RerankRequest.model_json_schema())
    )
    async def rerank(request: Request, user_id: Id | None = None) -> Response:
        """Order the caller's items. Only repeats and hidden, expired or deleted items are dropped."""
        try:
            wanted = RerankRequest.model_validate(parsed(await read_body(request, MAX_RERANK_BYTES)))
        except ValidationError as error:
            raise Refusal.invalid(error.errors()) from None
        if user_id and wanted.user_id not in (None, user_id):
            raise Refusal(422, "The query and the body have a different `user_id`.", "user_id")
        wanted.user_id = wanted.user_id or user_id
        require_visitor(wanted)
        return reply(await backend.reads.run(backend.reader.rerank, wanted))

    return routes
