"""The parameters of each list, and their limits. HTTP's validation and its schema both come from here."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
)

from stream_rec.engine import classic
from stream_rec.engine.query import MAX_DEPTH
from stream_rec.feed_names import PERSONAL, SIMILAR, TRENDING
from stream_rec.ids import MAX_ID_BYTES
from stream_rec.roles.serve.paging import read_cursor
from stream_rec.schema.events import id_text
from stream_rec.settings.feeds import FeedName
from stream_rec.settings.ranking import Filter, RankingModel

MAX_CONTEXT = 100
MAX_TAGS = 100
MAX_IDS = 1000

MODELS: tuple[str, ...] = (*get_args(RankingModel), *classic.MODELS)


def faults(errors: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """From pydantic's errors, a message for each field at fault. Only a condition is quoted."""
    messages: dict[str, str] = {}
    for error in errors:
        steps = list(error["loc"])
        steps = steps[1:] if steps[1:] and steps[0] in ("query", "feed") else steps
        while steps and isinstance(steps[-1], int):
            steps.pop()
        field, message = ".".join(map(str, steps)) or "body", error["msg"].removeprefix("Value error, ")
        messages.setdefault(field, message if message.startswith(f"`{field}`") else f"`{field}`: {message}")
    return messages


def _checked_id(text: str, info: ValidationInfo) -> str:
    return id_text(text, info.field_name or "id")


def _checked_cursor(cursor: str) -> str:
    read_cursor(cursor)
    return cursor


def _integer_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_BYTES), AfterValidator(_checked_id)]
JsonId = Annotated[Id, BeforeValidator(_integer_as_text, json_schema_input_type=Id | int)]
Count = Annotated[int, Field(ge=1, le=MAX_DEPTH, description="How many to return.")]
Explain = Annotated[bool, Field(description="Add each item's `reasons` and the scorers' `shares`.")]
Details = Annotated[bool, Field(description="Add each item's `title`, `tags` and `attributes`.")]
Diversity = Annotated[float | None, Field(ge=0, le=1, description="Overrides `ranking.diversity`.")]
OwnFilter = Annotated[
    Filter, Field(description="A condition that every item meets. `param.NAME` gives its `:NAME`.")
]
NamedFeed = Annotated[
    FeedName | None, Field(description="A feed from the settings, in place of the built-in list.")
]


class ListRequest(BaseModel):
    built_in: ClassVar[str]  # the feed that answers unless the request names one

    user_id: Id | None = Field(default=None, description="Leave out what this user has consumed.")
    k: Count = 10
    tag: tuple[Id, ...] = Field(default=(), max_length=MAX_TAGS, description="Keep items with these tags.")
    tag_mode: Literal["any", "all"] = Field(default="any", description="Whether one tag is enough.")
    exclude: tuple[Id, ...] = Field(default=(), max_length=MAX_IDS, description="Item ids to leave out.")
    cursor: Annotated[str, AfterValidator(_checked_cursor)] = Field(
        default="", description="The previous page's `next_cursor`."
    )
    feed: NamedFeed = None
    filter: OwnFilter = ""
    explain: Explain = False
    details: Details = False
    preview: bool = Field(default=False, description="Keep this request out of the counts of lists served.")

    @property
    def seeds(self) -> tuple[str, ...]:
        return ()

    @property
    def viewed(self) -> tuple[str, ...]:
        return ()


class TrendingRequest(ListRequest):
    built_in = TRENDING

    diversity: Diversity = None


class SimilarRequest(ListRequest):
    built_in = SIMILAR

    item_id: Id
    model: RankingModel | None = Field(default=None, description="Go by one scorer alone.")

    @property
    def seeds(self) -> tuple[str, ...]:
        return (self.item_id,)


class PersonalRequest(ListRequest):
    built_in = PERSONAL

    item_id: tuple[Id, ...] = Field(
        default=(), max_length=MAX_CONTEXT, description="The seed item of a feed that has one, or a cart."
    )
    user_id: Id | None = Field(default=None, description="Required unless there is a `context` or a `feed`.")
    context: tuple[Id, ...] = Field(
        default=(), max_length=MAX_CONTEXT, description="Items just viewed, oldest first. Nothing is stored."
    )
    model: Literal[MODELS] | None = Field(  # type: ignore[valid-type]
        default=None, description="Overrides `ranking.model`, or names a classic method."
    )
    diversity: Diversity = None

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: str | None, info: ValidationInfo) -> str | None:
        if model in classic.MODELS and info.data.get("feed"):
            raise ValueError("a classic method cannot rank a `feed`")
        return model

    @property
    def is_classic(self) -> bool:
        return self.model in classic.MODELS

    @property
    def seeds(self) -> tuple[str, ...]:
        return self.item_id

    @property
    def viewed(self) -> tuple[str, ...]:
        return self.context


class WhyRequest(BaseModel):
    item_id: Id = Field(description="The item to ask about.")
    user_id: Id | None = None
    feed: NamedFeed = None
    seed: tuple[Id, ...] = Field(default=(), max_length=MAX_CONTEXT, description="The list's own `item_id`.")
    filter: OwnFilter = ""

    def as_list(self, k: int) -> PersonalRequest:
        return PersonalRequest(
            user_id=self.user_id, feed=self.feed, item_id=self.seed, filter=self.filter, k=k
        )


class SimilarUsersRequest(BaseModel):
    user_id: Id
    k: Count = 10
    model: Literal["user-knn", "user-knn-pearson"] = Field(
        default="user-knn", description="Cosine similarity, or Pearson's correlation."
    )
