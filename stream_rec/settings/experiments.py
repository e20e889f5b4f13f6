"""Named variants of the ranking settings, and who gets which."""

import zlib
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from stream_rec.ids import user_digest
from stream_rec.settings.ranking import RankingSettings
from stream_rec.settings.section import Section

DEFAULT_VARIANT = "default"
VARIANT_NAME = r"[A-Za-z0-9_-]{1,24}"
Name = Annotated[str, StringConstraints(pattern=f"^{VARIANT_NAME}$")]


class Variant(Section):
    share: float = Field(default=1, gt=0, description="Its share of users, relative to the other variants.")
    ranking: dict[str, Any] = Field(default={}, description="The ranking settings that it changes.")


class ExperimentSettings(Section):
    name: Name = Field(
        default="experiment", description="A new name deals users out afresh and starts new results."
    )
    variants: dict[Name, Variant] = Field(
        default={},
        max_length=16,
        description="Each variant's `share` and `ranking`. The first is the control.",
    )

    def rankings(self, base: RankingSettings) -> dict[str, RankingSettings]:
        """The full ranking settings of each variant."""
        variants = self.variants or {DEFAULT_VARIANT: Variant()}
        return {name: RankingSettings(**(base.model_dump() | v.ranking)) for name, v in variants.items()}

    def variant_of(self, user: str) -> str:
        """The variant of a stored user id: the same in every process, whatever the order of the variants."""
        if not self.variants:
            return DEFAULT_VARIANT
        point = user_digest(user, zlib.crc32(self.name.encode())) / 2**64
        point *= sum(variant.share for variant in self.variants.values())
        for name in sorted(self.variants):
            point -= self.variants[name].share
            if point < 0:
                break
        return name
