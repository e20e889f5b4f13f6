"""What a preset knows about one maker's records."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stream_rec.schema.events import BadRecord

Record = dict[str, Any]


class Ignored(BadRecord):
    """A sound record that says nothing we use. It is counted, and is no dead letter."""

    def __init__(self, reason: str) -> None:
        super().__init__("ignored", reason)


@dataclass(frozen=True)
class Preset:
    """Defaults for a source's settings, with the code that takes a record out of the maker's envelope.

    `fields` may name fields of events, items and users: a source takes those of its own kind.
    """

    recognises: Callable[[Record], bool] = lambda record: False
    unwrap: Callable[[Record], Record] | None = None
    each: str | None = None
    fields: Mapping[str, Sequence[str]] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    merge_on: Sequence[str] = ()
    # An analytics bus also carries sign-ups, searches and more, under names that no list could hold.
    ignores_itemless: bool = False
    attributes_under: str | None = None  # the object whose keys are attributes, if not the record itself
