"""What the trainer fits, and how often."""

from typing import Literal

from pydantic import Field

from stream_rec.settings.section import Section

Method = Literal["als", "sgd", "svd", "pca"]


class TrainingSettings(Section):
    method: Method = Field(
        default="als",
        description="The factorization: implicit `als`, `sgd` with biases, truncated `svd`, or `pca`.",
    )
    factors: int = Field(default=64, ge=2, le=256, description="Dimensions of an item's factor vector.")
    min_user_events: int = Field(
        default=2, ge=1, description="Users with fewer liked items are left out of the factorization."
    )
    min_item_events: int = Field(
        default=2, ge=1, description="Items liked by fewer users are left out of the factorization."
    )
    interval_seconds: float = Field(
        default=300.0, gt=0, description="Seconds between refits of the factors, if there are new events."
    )
    growth: float = Field(
        default=0.2,
        gt=0,
        description="Refit early once the events since the last fit reach this share of those before it.",
    )
    blend_interval_seconds: float = Field(
        default=1800.0, gt=0, description="Seconds between refits of the blend, which replay the history."
    )
    cores: int | None = Field(
        default=None,
        ge=1,
        le=256,
        description="Cores for a fit, which gives the same model on any number. Unset, it is half of those "
        "that the process may use.",
    )
    text_model: str | None = Field(
        default=None,
        min_length=1,
        description="A [sentence model](content.md#embedding-titles-and-descriptions) that embeds items' "
        "texts: a folder, or `hf://OWNER/NAME` to download one.",
    )
    kept_versions: int = Field(
        default=16, ge=0, le=100, description="Earlier models kept for `stream-rec model rollback`."
    )
    kept_megabytes: float = Field(
        default=512,
        ge=0,
        description="The most that they take together, and never over a tenth of Redis's `maxmemory`.",
    )
