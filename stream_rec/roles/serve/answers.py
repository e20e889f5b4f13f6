"""The shapes of answers, as plain dicts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NotRequired

from typing_extensions import TypedDict  # pydantic cannot read typing's before Python 3.12

from stream_rec.engine.query import Listing
from stream_rec.schema.attributes import Attributes
from stream_rec.schema.list_ids import make_list_id

if TYPE_CHECKING:
    from stream_rec.engine.engine import Engine


class ListedItem(TypedDict):
    item_id: str
    score: float
    progress: NotRequired[float | None]
    reasons: NotRequired[list[str]]
    shares: NotRequired[dict[str, float]]
    title: NotRequired[str]
    tags: NotRequired[list[str]]
    attributes: NotRequired[Attributes]


class ListAnswer(TypedDict):
    items: list[ListedItem]
    source: Literal["personal", "trending", "newest"]
    list_id: str
    next_cursor: str | None
    variant: str
    cached: bool
    seed: NotRequired[str | None]


class PageAnswer(TypedDict):
    rows: list[ListAnswer]


class WhyAnswer(TypedDict):
    place: int | None
    reasons: list[str]


class SimilarUser(TypedDict):
    user_id: str
    score: float


class SimilarUsers(TypedDict):
    users: list[SimilarUser]


class Rejected(TypedDict):
    index: int
    reason: str


class Receipt(TypedDict):
    accepted: int
    rejected: list[Rejected]
    ignored: NotRequired[list[str]]  # the fields that were dropped, if any were


def list_answer(
    listing: Listing, places: Sequence[int], variant: str, feed: str, offset: int = 0
) -> ListAnswer:
    """The items at these places of a listing, after `offset` others on earlier pages."""
    ids, scores = listing.items, listing.scores
    items: list[ListedItem] = [{"item_id": ids[at], "score": scores[at]} for at in places]
    if listing.progress is not None:
        for item, at in zip(items, places, strict=True):
            item["progress"] = listing.progress[at]
    if listing.explanations is not None:
        for item, at in zip(items, places, strict=True):
            item["reasons"], item["shares"] = (
                listing.explanations[at].reasons,
                listing.explanations[at].shares,
            )
    return {
        "items": items,
        "source": "personal" if listing.personal else "trending",
        "list_id": make_list_id(variant, [ids[at] for at in places], offset, feed),
        "next_cursor": None,
        "variant": variant,
        "cached": False,
    }


def add_details(answer: ListAnswer, engine: "Engine") -> None:
    for item in answer["items"]:
        entry = engine.item(item["item_id"])
        item["title"], item["tags"] = (entry.title, list(entry.tags)) if entry else ("", [])
        item["attributes"] = entry.attributes if entry else {}
