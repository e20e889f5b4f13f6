"""Reading, trying out and changing the feeds."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from stream_rec.live.shared_settings.applying import apply_feed
from stream_rec.roles.serve.answers import ListAnswer
from stream_rec.roles.serve.body_requests import PreviewRequest
from stream_rec.roles.serve.http.backend import Backend
from stream_rec.roles.serve.http.bodies import documented, validated_body
from stream_rec.roles.serve.http.replies import Refusal, reply
from stream_rec.settings.feeds import FEED_NAME, FeedSettings

MAX_FEED_BYTES = 256 * 1024

Name = Annotated[str, Query(pattern=f"^{FEED_NAME}$")]


def routers(backend: Backend) -> tuple[APIRouter, APIRouter]:
    """The routes that read, and those that change."""
    reading, changing = APIRouter(tags=["feeds"]), APIRouter(tags=["feeds"])

    def named(name: str) -> FeedSettings:
        if name not in backend.settings.feeds:
            raise Refusal(404, f"There is no feed named `{name}`.", "name")
        return backend.settings.feeds[name]

    async def change(name: str, feed: FeedSettings | None) -> None:
        backend.live.require()
        await backend.writes.run(apply_feed, backend.settings, backend.store, name, feed)

    @reading.get("/v1/feeds", response_model=dict[str, Any])
    async def get_feeds(name: Annotated[str | None, Query(pattern=f"^{FEED_NAME}$")] = None) -> Response:
        """One feed's fields, or with no `name` all of them, as `feeds`."""
        if name is not None:
            return reply(named(name).model_dump(mode="json"))
        return reply(
            {"feeds": {one: feed.model_dump(mode="json") for one, feed in backend.settings.feeds.items()}}
        )

    @reading.post("/v1/feeds/preview", response_model=ListAnswer, openapi_extra=documented(PreviewRequest))
    async def preview_a_feed(request: Request) -> Response:
        """The list of a feed that is not saved. It counts as nothing served."""
        wanted = await validated_body(request, PreviewRequest, MAX_FEED_BYTES)
        ask = backend.reader.ask(wanted.as_list(), wanted.param, wanted.feed)
        return reply(await backend.reads.run(backend.reader.answer_one, ask))

    @changing.put("/v1/feeds", response_model=dict[str, Any], openapi_extra=documented(FeedSettings))
    async def put_a_feed(request: Request, name: Name) -> Response:
        """Add or replace a feed. The answer comes once every running worker uses it."""
        feed = await validated_body(request, FeedSettings, MAX_FEED_BYTES)
        await change(name, feed)
        return reply(feed.model_dump(mode="json"))

    @changing.delete("/v1/feeds", response_model=dict[str, bool])
    async def delete_a_feed(name: Name) -> Response:
        """Delete a feed, and within seconds its cached lists."""
        named(name)
        await change(name, None)
        return reply({"deleted": True})

    return reading, changing
