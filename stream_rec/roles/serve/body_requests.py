"""The requests for lists that come as a JSON body: a page, a preview and a rerank."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from stream_rec.roles.serve.requests import (
    MAX_CONTEXT,
    MAX_IDS,
    MAX_TAGS,
    Count,
    Details,
    Diversity,
    Explain,
    JsonId,
    NamedFeed,
    OwnFilter,
    PersonalRequest,
)
from stream_rec.schema.attributes import parse_attribute
from stream_rec.settings.feeds import FeedSettings
from stream_rec.settings.ranking import RankingModel

MAX_PARAMETERS = 100
MAX_ROWS, MAX_PAGE_ITEMS = 50, 2000


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _checked_parameters(given: dict[str, Any]) -> dict[str, Any]:
    return {name: parse_attribute(name, value, "param") for name, value in given.items()}


JsonIds = Annotated[tuple[JsonId, ...], BeforeValidator(_as_list), Field(max_length=MAX_CONTEXT)]
Parameters = Annotated[dict[str, Any], Field(max_length=MAX_PARAMETERS), AfterValidator(_checked_parameters)]


class _Body(BaseModel):
    """What a request for lists has in its body, beside the feed or the rows."""

    model_config = ConfigDict(extra="forbid")

    user_id: JsonId | None = None
    item_id: JsonIds = ()
    context: JsonIds = ()
    exclude: tuple[JsonId, ...] = Field(default=(), max_length=MAX_IDS)
    param: Parameters = {}
    explain: Explain = False
    details: Details = False
    preview: bool = False

    def _as_list(self, **fields: Any) -> PersonalRequest:
        shared = {name: getattr(self, name) for name in _Body.model_fields if name != "param"}
        return PersonalRequest(**shared | fields)


class PageRow(BaseModel):
    model_config = ConfigDict(extra="forbid")

    feed: NamedFeed = None
    k: Count = 10
    item_id: JsonIds = Field(default=(), description="In place of the page's.")
    tag: tuple[JsonId, ...] = Field(default=(), max_length=MAX_TAGS)
    filter: OwnFilter = ""


class PageRequest(_Body):
    rows: list[PageRow] = Field(min_length=1, max_length=MAX_ROWS)

    @field_validator("rows")
    @classmethod
    def _check_size(cls, rows: list[PageRow]) -> list[PageRow]:
        if sum(row.k for row in rows) > MAX_PAGE_ITEMS:
            raise ValueError(f"a page may have {MAX_PAGE_ITEMS:,} items in all")
        return rows

    def lists(self) -> list[PersonalRequest]:
        return [self._as_list(**vars(row) | {"item_id": row.item_id or self.item_id}) for row in self.rows]


class PreviewRequest(_Body):
    feed: FeedSettings
    k: Count = 10

    def as_list(self) -> PersonalRequest:
        return self._as_list(k=self.k, preview=True)


class RerankRequest(BaseModel):
    items: list[JsonId] = Field(max_length=MAX_IDS)
    user_id: JsonId | None = Field(
        default=None, description="Here or in the query, unless there is a `context`."
    )
    context: list[JsonId] = Field(default=[], max_length=MAX_CONTEXT)
    feed: NamedFeed = None
    filter: OwnFilter = ""
    param: Parameters = {}
    model: RankingModel | None = None
    diversity: Diversity = None
    explain: Explain = False
    details: Details = False
