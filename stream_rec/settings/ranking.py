"""How lists are put together. An experiment's variant may override any of these."""

from typing import Annotated, Literal

from pydantic import Field

from stream_rec.settings.section import Section

RankingModel = Literal["hybrid", "popularity", "trending", "cooccurrence", "factors", "content"]
ScorerName = Literal["popularity", "trending", "cooccurrence", "factors", "sequence", "history", "content"]


class RankingSettings(Section):
    model: RankingModel = Field(
        default="hybrid", description="The learned blend of every scorer (`hybrid`), or one scorer alone."
    )
    diversity: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="How far an item sinks for resembling one placed above it, from 0 (not at all) to 1.",
    )
    popularity_damping: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="Scores are divided by the item's number of users raised to this power.",
    )
    exploration: float = Field(
        default=0.02,
        ge=0,
        le=1,
        description="The share of places, after the first five, given to new items that few users have seen.",
    )
    fatigue: float = Field(
        default=0.3,
        ge=0,
        lt=1,
        description="The share of its score an item loses for each unanswered impression past the free ones.",
    )
    free_impressions: int = Field(
        default=2, ge=0, description="How many unanswered impressions of an item cost it nothing."
    )
    weights: dict[ScorerName, Annotated[float, Field(ge=0)]] = Field(
        default={},
        description="Pins the blend: a fixed weight for each scorer, and 0 for those left out. "
        "Empty: the blend is learned.",
    )
    repeat: dict[str, Annotated[float, Field(ge=0)]] = Field(
        default={},
        description="Lets consumed items return: event name to cool-down in seconds. "
        "An item returns once the user's events of these names on it have cooled down, unless they have "
        "another event on it that weighs more.",
    )
