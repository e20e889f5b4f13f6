"""How lists are put together. An experiment's variant may override any of these."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from stream_rec.conditions.parser import parse
from stream_rec.settings.section import Section

RankingModel = Literal["hybrid", "popularity", "trending", "cooccurrence", "factors", "content"]
ScorerName = Literal[
    "popularity", "trending", "affinity", "cooccurrence", "factors", "sequence", "history", "content"
]
Goal = Literal["next", "taste"]


def _checked(condition: str) -> str:
    parse(condition)
    return condition


Condition = Annotated[str, AfterValidator(_checked)]
Filter = Annotated[str, AfterValidator(lambda text: _checked(text) if text.strip() else "")]  # may be empty


class RankingSettings(Section):
    model: RankingModel = Field(
        default="hybrid", description="The learned blend of every scorer (`hybrid`), or one scorer alone."
    )
    goal: Goal = Field(
        default="next",
        description="What the blend is learned for: the `next` item, or `taste`, which is whatever the user "
        "will come to like.",
    )
    goal_events: tuple[str, ...] = Field(
        default=(), description="Only these events count as success for the goal. Empty: all positive ones."
    )
    filter: Filter = Field(
        default="", description="A [condition](conditions.md) that every item of every list meets."
    )
    catalogue_only: bool = Field(
        default=False, description="Keeps items with no catalogue entry out of all lists, as any filter does."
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
        description="The share of places, after the first five, given to new items that few users have seen. "
        "Above 0, the [new items](content.md#new-items) that suit a user best also rise.",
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

    def without_rules(self) -> "RankingSettings":
        """For a list that many users share: it keeps only what decides which items may be listed."""
        kept = self.model_dump(include={"filter", "catalogue_only", "repeat"})
        return RankingSettings(exploration=0, **kept)
