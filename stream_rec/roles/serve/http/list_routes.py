"""The routes that answer with a list of items."""

from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response

from stream_rec.roles.serve.answers import ListAnswer, PageAnswer, WhyAnswer
from stream_rec.roles.serve.body_requests import PageRequest, RerankRequest
from stream_rec.roles.serve.http.backend import Backend, require_visitor
from stream_rec.roles.serve.http.bodies import documented, validated_body
from stream_rec.roles.serve.http.parameters import TAKES_PARAMETERS, parameters_in
from stream_rec.roles.serve.http.replies import Refusal, reply
from stream_rec.roles.serve.requests import (
    Id,
    ListRequest,
    PersonalRequest,
    SimilarRequest,
    TrendingRequest,
    WhyRequest,
)

MAX_BODY_BYTES = 2**20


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
        async def get_list(request: Annotated[route.parameters, Query()], raw: Request) -> Response:  # type: ignore[name-defined]
            return reply(await backend.list_for(request, parameters_in(raw.query_params.multi_items())))

        routes.get(
            path,
            name=route.name,
            description=route.description,
            response_model=ListAnswer,
            openapi_extra=TAKES_PARAMETERS,
        )(get_list)

    for path, route in LIST_ROUTES.items():
        add(path, route)

    @routes.post("/v1/rerank", response_model=ListAnswer, openapi_extra=documented(RerankRequest))
    async def rerank(request: Request, user_id: Id | None = None) -> Response:
        """Order the caller's items. It drops only repeats, and those that are blocked or fail a filter."""
        wanted = await validated_body(request, RerankRequest, MAX_BODY_BYTES)
        if user_id and wanted.user_id not in (None, user_id):
            raise Refusal(422, "The query and the body have a different `user_id`.", "user_id")
        wanted.user_id = wanted.user_id or user_id
        require_visitor(wanted)
        return reply(await backend.reads.run(backend.reader.rerank, wanted))

    @routes.post("/v1/page", response_model=PageAnswer, openapi_extra=documented(PageRequest))
    async def page(request: Request) -> Response:
        """Several lists for one user, with no item twice."""
        wanted = await validated_body(request, PageRequest, MAX_BODY_BYTES)
        return reply(await backend.reads.run(backend.reader.rows, wanted))

    @routes.get("/v1/why", response_model=WhyAnswer, openapi_extra=TAKES_PARAMETERS)
    async def why(request: Annotated[WhyRequest, Query()], raw: Request) -> Response:
        """An item's place in a list, or null, and the reasons, with the rules and the penalties."""
        parameters = parameters_in(raw.query_params.multi_items())
        return reply(await backend.reads.run(backend.reader.why, request, parameters))

    return routes
