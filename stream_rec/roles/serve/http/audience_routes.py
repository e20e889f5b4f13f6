"""Who would like an item. It shows users, and so is not open to the read key."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from stream_rec.feed_names import PERSONAL
from stream_rec.live.audience import MAX_AUDIENCE, Audience, UnknownItem
from stream_rec.roles.serve.answers import SimilarUsers
from stream_rec.roles.serve.ask import check_parameters_used
from stream_rec.roles.serve.http.backend import Backend
from stream_rec.roles.serve.http.parameters import TAKES_PARAMETERS, parameters_in
from stream_rec.roles.serve.http.replies import Refusal, reply
from stream_rec.roles.serve.requests import Id
from stream_rec.settings.feeds import FeedName


class AudienceRequest(BaseModel):
    item_id: Id
    k: int = Field(default=10, ge=1, le=MAX_AUDIENCE, description="How many users to return.")
    feed: FeedName | None = Field(
        default=None, description="Only users for whom this feed could list the item."
    )


def router(backend: Backend) -> APIRouter:
    routes = APIRouter(tags=["users"])

    def answer(request: AudienceRequest, parameters: dict) -> Response:
        feed = request.feed or PERSONAL
        try:
            found = Audience(
                backend.settings, backend.store, backend.live.held, request.item_id, feed, parameters
            )
        except UnknownItem as error:
            raise Refusal(404, str(error), error.field) from None
        check_parameters_used(parameters, found.conditions)
        return reply(
            {"users": [{"user_id": user, "score": score} for user, score in found.best(request.k).items()]}
        )

    @routes.get("/v1/audience", response_model=SimilarUsers, openapi_extra=TAKES_PARAMETERS)
    async def audience(request: Annotated[AudienceRequest, Query()], raw: Request) -> Response:
        """The users who are most likely to take an item that they have not had, by their stored ids."""
        return await backend.audiences.run(answer, request, parameters_in(raw.query_params.multi_items()))

    return routes
