"""The parameters of each list, and their limits. HTTP's validation and its schema both come from here."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationInfo

from stream_rec.engine import classic
from stream_rec.engine.query import MAX_DEPTH
from stream_rec.ids import MAX_ID_BYTES
from stream_rec.roles.serve.paging import read_cursor
from stream_rec.schema.events import id_text
from stream_rec.settings.ranking import RankingModel

MAX_CONTEXT = 100
MAX_TAGS = 100
MAX_IDS = 1000

MODELS: tuple[str, ...] = (*get_args(RankingModel), *classic.MODELS)


def faults(errors: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """From pydantic's errors, a message for each field at fault. None echoes the input."""
    messages: dict[str, str] = {}
    for error in errors:
        field = next((step for step in reversed(error["loc"]) if isinstance(step, str)), "body")
        message = error["msg"].removeprefix("Value error, ")
        messages.setdefault(field, message if message.startswith("`") else f"`{field}`: {message}")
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
Details = Annotated[bool, Field(description="Add each item's `title` and `tags`.")]
Diversity = Annotated[float | None, Field(ge=0, le=1, description="Overrides `ranking.diversity`.")]


class ListRequest(BaseModel):
    user_id: Id | None = Field(default=None, description="Leave out what this user has consumed.")
    k: Count = 10
    tag: tuple[Id, ...] = Field(default=(), max_length=MAX_TAGS, description="Keep items with these tags.")
    tag_mode: Literal["any", "all"] = Field(default="any", description="Whether one tag is enough.")
    exclude: tuple[Id, ...] = Field(default=(), max_length=MAX_IDS, description="Item ids to leave out.")
    cursor: Annotated[str, AfterValidator(_checked_cursor)] = Field(
        default="", description="The previous page's `next_cursor`."
    )
    explain: Explain = False
    details: Details = False


class TrendingRequest(ListRequest):
    diversity: Diversity = None


class SimilarRequest(ListRequest):
    item_id: Id


class PersonalRequest(ListRequest):
    user_id: Id | None = Field(default=None, description="Required unless there is a `context`.")
    context: tuple[Id, ...] = Field(
        default=(), max_length=MAX_CONTEXT, description="Items just viewed, oldest first. Nothing is stored."
    )
    model: Literal[MODELS] | None = Field(  # type: ignore[valid-type]
        default=None, description="Overrides `ranking.model`, or names a classic method."
    )
    diversity: Diversity = None

    @property
    def is_classic(self) -> bool:
        return self.model in classic.MODELS


class RerankRequest(BaseModel):
    items: list[JsonId] = Field(max_length=MAX_IDS)
    user_id: JsonId | None = Field(
        default=None, description="Here or in the query, unless there is a `context`."
    )
    context: list[JsonId] = Field(default=[], max_length=MAX_CONTEXT)
    model: RankingModel | None = None
    diversity: Diversity = None
    explain: Explain = False
    details: Details = False


class SimilarUsersRequest(BaseModel):
    user_id: Id
    k: Count = 10
    model: Literal["user-knn", "user-knn-pearson"] = Field(
        default="user-knn", description="Cosine similarity, or Pearson's correlation."
    )
