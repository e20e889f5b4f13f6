"""How to read records that are not in our shape: one table for each topic."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from stream_rec.settings.events import EventField
from stream_rec.settings.section import Section

PresetName = Literal["segment", "ga4", "snowplow", "cloudevents", "debezium"]
Target = Literal["events", "items", "users"]
TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
_Path = Annotated[str, Field(min_length=1)]
Paths = _Path | Annotated[list[_Path], Field(min_length=1)]

FIELDS: dict[Target, tuple[str, ...]] = {
    "events": (*get_args(EventField), "anonymous_id"),
    "items": (
        *("item_id", "title", "description", "tags", "features", "embedding"),
        *("hidden", "visible", "published_at", "expires_at", "deleted", "attributes"),
    ),
    "users": ("user_id", "anonymous_id", "timestamp", "tags", "features", "deleted", "attributes"),
}


class SourceSettings(Section):
    preset: PresetName | None = Field(
        default=None,
        description="`segment`, `ga4`, `snowplow`, `cloudevents` or `debezium`. The keys below override it.",
    )
    into: Target | None = Field(
        default=None, description="`events`, `items` or `users`. Unset: events, or items for Debezium."
    )
    each: _Path | None = Field(
        default=None,
        description="The path of an array. A record that has it gives an event for each element.",
    )
    fields: dict[str, Paths] = Field(
        default={},
        description="The path of each field, or a list of paths of which the first with a value counts.",
    )
    event: str | None = Field(default=None, description="The event of records that name none.")
    names: dict[str, str] = Field(default={}, description="The source's event names and ours.")
    ignore: list[str] | None = Field(
        default=None, description="Event names to count as `ignored` and pass over. Unset: the preset's."
    )
    merge_on: list[str] | None = Field(
        default=None,
        description="Event names whose records merge `anonymous_id` into `user_id`. Unset: the preset's.",
    )
    attributes: dict[str, Paths] | None = Field(
        default=None,
        description="For items and users, the path of each attribute. Unset: the keys that are no field.",
    )

    @property
    def target(self) -> Target:
        return self.into or ("items" if self.preset == "debezium" else "events")

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        known = FIELDS[self.target]
        if unknown := [field for field in self.fields if field not in known]:
            raise ValueError(f"{unknown[0]!r} is no field of {self.target}. They are {', '.join(known)}")
        for_events = ("each", "event", "names", "ignore", "merge_on")
        for key in ("attributes",) if self.target == "events" else for_events:
            if getattr(self, key):
                raise ValueError(f"{key} has no meaning for {self.target}")
        return self
