"""Named variants of the ranking settings, and who gets which."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints

from stream_rec.ids import variant_of
from stream_rec.settings.feeds import FeedName, FeedSettings
from stream_rec.settings.ranking import RankingSettings
from stream_rec.settings.section import Section

DEFAULT_VARIANT = "default"
VARIANT_NAME = r"[A-Za-z0-9_-]{1,24}"
Name = Annotated[str, StringConstraints(pattern=f"^{VARIANT_NAME}$")]


class Variant(Section):
    share: float = Field(default=1, gt=0, description="Its share of users, relative to the other variants.")
    ranking: dict[str, Any] = Field(default={}, description="The ranking settings that it changes.")
    feeds: dict[FeedName, dict[str, Any]] = Field(
        default={}, description="The fields of feeds that it changes."
    )


class ExperimentSettings(Section):
    name: Name = Field(
        default="experiment", description="A new name deals users out afresh and starts new results."
    )
    variants: dict[Name, Variant] = Field(
        default={},
        max_length=16,
        description="Each variant's `share`, `ranking` and `feeds`. The first is the control.",
    )

    def rankings(self, base: RankingSettings) -> dict[str, RankingSettings]:
        """The full ranking settings of each variant."""
        variants = self.variants or {DEFAULT_VARIANT: Variant()}
        return {name: RankingSettings(**(base.model_dump() | v.ranking)) for name, v in variants.items()}

    def feeds(self, variant: str, base: dict[str, FeedSettings]) -> dict[str, FeedSettings]:
        """Every feed as it is in this variant. A name that is no variant changes nothing."""
        feeds = dict(base)
        for name, changes in (self.variants[variant].feeds if variant in self.variants else {}).items():
            if name not in base:
                raise ValueError(f"the variant {variant!r} changes the feed {name!r}, which does not exist")
            feeds[name] = FeedSettings(**(base[name].model_dump() | changes))
            if feeds[name].cached != base[name].cached or feeds[name].seeded != base[name].seeded:
                raise ValueError(
                    f"the variant {variant!r} cannot change whether {name!r} is cached or has a seed item"
                )
        return feeds

    @property
    def shares(self) -> dict[str, float]:
        return {name: variant.share for name, variant in self.variants.items()} or {DEFAULT_VARIANT: 1}

    def variant_of(self, user: str) -> str:
        """The variant of a stored user id."""
        return variant_of(user, self.name, self.shares) if self.variants else DEFAULT_VARIANT
