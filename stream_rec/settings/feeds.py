"""Feeds: named lists, each with a source and business rules."""

import math
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints, field_validator

from stream_rec.conditions.values import number_of
from stream_rec.feed_names import SEEDED
from stream_rec.ids import MAX_ID_BYTES
from stream_rec.settings.ranking import Condition, Filter, Goal, RankingSettings
from stream_rec.settings.section import Section

MAX_FEEDS, MAX_CACHED_FEEDS = 200, 32
MAX_BOOSTS, MAX_QUOTAS = 20, 10
FEED_NAME = r"[A-Za-z0-9_-]{1,40}"

FeedName = Annotated[str, StringConstraints(pattern=f"^{FEED_NAME}$")]
SourceName = Literal["personal", "trending", "similar", "because", "together", "newest", "continue", "again"]


def _as_text(value: Any) -> Any:
    """TOML has dates of its own, and ids are often written as numbers."""
    return value.isoformat() if isinstance(value, date) else str(value) if type(value) is int else value


class Boost(Section):
    when: Condition
    factor: float = Field(gt=0, le=1e6)


class Pin(Section):
    item_id: Annotated[str, Field(min_length=1, max_length=MAX_ID_BYTES), BeforeValidator(_as_text)]
    place: int = Field(default=1, ge=1, le=1000)
    until: Annotated[str | float | None, BeforeValidator(_as_text)] = None

    @field_validator("until")
    @classmethod
    def _check_time(cls, until: str | float | None) -> str | float | None:
        if until is not None and not 1 < number_of(until) < 1e11:
            raise ValueError("must be a time such as 2030-01-31 or 2030-01-31T18:00Z, or epoch seconds")
        return until

    @property
    def ends(self) -> float:
        """In epoch seconds."""
        return math.inf if self.until is None else number_of(self.until)


class Quota(Section):
    when: Condition
    share: float = Field(gt=0, le=1)


class Cap(Section):
    by: str = Field(min_length=1, max_length=MAX_ID_BYTES)
    at_most: int = Field(ge=1, le=1000)
    within: int | None = Field(default=None, ge=1, le=1000)


class FeedSettings(Section):
    source: SourceName = Field(
        default="personal", description="Where the items come from: see [sources](feeds.md#sources)."
    )
    goal: Goal | None = Field(default=None, description="In place of `ranking.goal`.")
    goal_events: tuple[str, ...] | None = Field(
        default=None, description="In place of `ranking.goal_events`."
    )
    filter: Filter = Field(
        default="", description="A [condition](conditions.md) that every item meets, beside `ranking.filter`."
    )
    boost: tuple[Boost, ...] = Field(
        default=(),
        max_length=MAX_BOOSTS,
        description="Each multiplies by `factor` the scores of the items that meet the condition `when`.",
    )
    pin: tuple[Pin, ...] = Field(
        default=(),
        max_length=200,
        description="Each puts `item_id` at `place`, counted from 1, up to the optional time `until`.",
    )
    quota: tuple[Quota, ...] = Field(
        default=(),
        max_length=MAX_QUOTAS,
        description="Each gives at least `share` of the places to the items that meet the condition `when`.",
    )
    cap: tuple[Cap, ...] = Field(
        default=(),
        max_length=10,
        description="Each allows `at_most` items with one value of the attribute `by` in any `within` "
        "places in a row, or without `within` in the whole list.",
    )
    ranking: dict[str, Any] = Field(default={}, description="The ranking settings that it changes.")
    cached: bool = Field(default=False, description="Keep it ready in Redis, for every user or seed item.")

    @field_validator("ranking")
    @classmethod
    def _check_ranking(cls, changes: dict[str, Any]) -> dict[str, Any]:
        if changes.keys() & {"filter", "catalogue_only"}:
            raise ValueError("`filter` and `catalogue_only` hold for every list. Use the feed's own `filter`")
        RankingSettings(**changes)
        return changes

    @property
    def seeded(self) -> bool:
        return self.source in SEEDED

    def ranking_on(self, base: RankingSettings) -> RankingSettings:
        """The feed's full ranking settings."""
        goals = self.model_dump(include={"goal", "goal_events"}, exclude_none=True)
        base = base.without_rules() if self.seeded else base
        return RankingSettings(**(base.model_dump() | self.ranking | goals))
