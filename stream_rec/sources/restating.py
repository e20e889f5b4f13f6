"""A source's records as records of our own topics, so that resending never writes to a team's topic."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from stream_rec.schema.events import RECORD_ERRORS, WireEvent
from stream_rec.settings import Settings
from stream_rec.sources.mapping import EventMapping
from stream_rec.sources.topics import Decoder, EntryReader, Records, Unframe


def restated(
    settings: Settings, topic: str, records: Records, unframe: Unframe | None
) -> Iterator[tuple[bytes, bytes, float]]:
    """The key, value and time of each event, item or change. What still cannot be mapped is left out."""
    source = settings.sources[topic]
    if source.target == "items":
        for at, item in EntryReader(source, unframe).items(records)[0].items():
            value = msgspec.json.encode({"item_id": item.item_id, **item.fields})
            yield item.item_id.encode(), value, records.times[at]
    elif source.target == "users":
        for at, changes in EntryReader(source, unframe).users(records)[0].items():
            yield from ((*change.record(), records.times[at]) for change in changes)
    else:
        events = EventMapping(source, settings).events(*Decoder(source, unframe).plan(records))
        for at, event in zip(events.positions, events.objects(), strict=True):
            with suppress(*RECORD_ERRORS):
                wire = msgspec.convert(event, WireEvent, strict=False)
                yield str(wire.user_id).encode(), msgspec.json.encode(wire), records.times[at]
