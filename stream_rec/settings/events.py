"""How events are read, and what each is worth."""

import zlib
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from stream_rec.settings.section import Section

DEFAULT_WEIGHTS = {
    "impression": 0.0,
    "click": 0.3,
    "watch": 1.0,
    "skip": -0.25,
    "view": 0.2,
    "dwell": 0.8,
    "purchase": 1.5,
    "like": 1.0,
    "dislike": -1.0,
    "bookmark": 0.8,
    "rating": 1.0,
    "cart": 0.6,
    "unlike": 0.0,
    "unbookmark": 0.0,
    "remove_from_cart": 0.0,
}
# Each takes back the user's earlier events of the other name on the item, unless it is given a weight.
UNDOING = {"unlike": "like", "unbookmark": "bookmark", "remove_from_cart": "cart"}
# Other producers' names for the built-in events, without case or punctuation. A user's own names come first.
COMMON_SPELLINGS = {
    spelling: name
    for name, spellings in {
        "impression": "impressions shown",
        "click": "clicks clicked selectitem",
        "watch": "watched play plays played listen listened",
        "skip": "skipped",
        "view": "views viewed viewitem productview detailview read",
        "purchase": "purchases purchased transaction order orders buy",
        "like": "likes liked thumbsup",
        "dislike": "disliked thumbsdown",
        "bookmark": "bookmarked favorite favourite fav wishlist addtowishlist",
        "rating": "rate rated",
        "cart": "carts addtocart addtobasket",
        "unlike": "unliked",
        "unbookmark": "unfavorite unfavourite removefromwishlist",
        "remove_from_cart": "removefrombasket",
    }.items()
    for spelling in spellings.split()
}
# Part of the stored format: the first eleven names have their position as their code in a profile.
_NUMBERED = {name: code for code, name in enumerate(list(DEFAULT_WEIGHTS)[:11])}
NAMESPACE = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"
KIND_CODES = 1 << 16
_FIRST_CUSTOM_KIND = 64

EventField = Literal[
    "user_id",
    "item_id",
    "event",
    "timestamp",
    "watch_ratio",
    "watched_seconds",
    "duration_seconds",
    "dwell_seconds",
    "rating",
    "event_id",
    "list_id",
    "quantity",
]


def kind_of(name: str) -> int:
    """An event name's 16-bit code. Most are hashes, so that workers need no shared registry."""
    if name in _NUMBERED:
        return _NUMBERED[name]
    return _FIRST_CUSTOM_KIND + zlib.crc32(name.encode()) % (KIND_CODES - _FIRST_CUSTOM_KIND)


BUILT_IN_KINDS = {name: kind_of(name) for name in DEFAULT_WEIGHTS}


class EventSettings(Section):
    topics: dict[str, str] = Field(
        default={},
        description="More Kafka topics to read events from, each with the event name of its records that "
        'have none, such as `{clicks = "click", activity = ""}`.',
    )
    fields: dict[EventField, str] = Field(
        default={},
        description='Your name for each field, with dots for nesting, such as `{user_id = "actor.id"}`.',
    )
    names: dict[str, str] = Field(
        default={}, description='Your event names and ours, such as `{play = "watch"}`.'
    )
    inherit: list[Annotated[str, StringConstraints(pattern=NAMESPACE)]] = Field(
        default=[],
        description="Earlier namespaces on the same Kafka, whose events, catalogue, erasures and "
        "retractions are read too. One whose events topic is in `topics` is inherited without this.",
    )


class SignalSettings(Section):
    weights: dict[str, float] = Field(
        default=DEFAULT_WEIGHTS,
        description="The worth of each event, from -10 to 10. Given names are added to the defaults.",
    )
    rating_min: float = Field(default=1, description="The lowest rating.")
    rating_max: float = Field(default=5, description="The highest rating.")
    viewing_seconds: int = Field(
        default=3 * 3600, gt=0, description="Progress reports at most this far apart belong to one viewing."
    )
    bot_events_per_minute: int = Field(
        default=600, ge=2, le=9000, description="More than this in a minute is a bot."
    )
    bot_events_per_hour: int = Field(
        default=2500, ge=2, le=9000, description="More than this in an hour is a bot."
    )
    bot_even_events: int = Field(
        default=200,
        ge=3,
        le=9000,
        description="This many evenly spaced events, at most 10 s apart, are a bot.",
    )

    @property
    def own_events(self) -> list[str]:
        """The names that have a weight and are not built in."""
        return [name for name in self.weights if name not in DEFAULT_WEIGHTS]

    @field_validator("weights")
    @classmethod
    def _complete_weights(cls, given: dict[str, float]) -> dict[str, float]:
        weights = DEFAULT_WEIGHTS | {name.lower(): weight for name, weight in given.items()}
        names: dict[int, str] = {}
        for name, weight in weights.items():
            if abs(weight) > 10:
                raise ValueError(f"the weight of {name!r} must be between -10 and 10")
            if (other := names.setdefault(kind_of(name), name)) != name:
                raise ValueError(f"{name!r} and {other!r} would be stored under one code: rename one")
        if weights["skip"] > 0 or weights["dislike"] > 0 or weights["impression"] != 0:
            raise ValueError("skip and dislike cannot be positive, and impression must be 0")
        return weights

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        if self.rating_min >= self.rating_max:
            raise ValueError("rating_min must be below rating_max")
        return self
