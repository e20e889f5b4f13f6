"""The parameters of a retraction, for HTTP and for the command."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field, ValidationInfo

from stream_rec.roles.serve.requests import Id
from stream_rec.schema.changes import Retract
from stream_rec.schema.events import BadRecord, epoch_seconds
from stream_rec.settings import Settings


def _checked_time(text: str, info: ValidationInfo) -> str:
    epoch_seconds(text, info.field_name or "time")
    return text


Time = Annotated[str, AfterValidator(_checked_time)]


class RetractRequest(BaseModel):
    user_id: Id | None = None
    item_id: Id | None = None
    event: Id | None = Field(default=None, description="An event's name, ours or one in `events.names`.")
    since: Time | None = Field(default=None, description="The first time to match, written as for events.")
    until: Time | None = Field(default=None, description="The last time to match. It is at most now.")
    dry_run: bool = Field(default=False, description="Only count the events.")

    def change(self, settings: Settings, at: float) -> Retract:
        """Raises BadRecord with no condition, an empty span of time, or an unknown event."""
        since, until = (text and epoch_seconds(text) for text in (self.since, self.until))
        event = self.event and settings.events.names.get(self.event, self.event.strip().lower())
        if event is not None and event not in settings.signals.weights:
            known = ", ".join(settings.signals.weights)
            raise BadRecord("unknown_event", f"`event` must be one of {known}.")
        return Retract(self.user_id, at, self.item_id, event, since or None, until or None)
