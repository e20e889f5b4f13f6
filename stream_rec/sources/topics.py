"""From the records of one topic to events, item changes or changes to users."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from stream_rec.schema.attributes import parse_attributes
from stream_rec.schema.changes import Erase, Merge, SetAttributes, SetInterests, UserChange, parse_user_change
from stream_rec.schema.events import (
    MAX_EVENT_BYTES,
    RECORD_ERRORS,
    BadRecord,
    EventBatch,
    EventParser,
    Rejection,
    decode,
    epoch_seconds,
    id_text,
)
from stream_rec.schema.items import ItemChange, parse_interests, parse_item, parse_item_record
from stream_rec.settings import Settings
from stream_rec.settings.sources import SourceSettings
from stream_rec.signals.encode import arrivals_of
from stream_rec.sources.entry_mapping import EntryMapping
from stream_rec.sources.mapping import EventMapping, MappedEvents
from stream_rec.sources.presets import cloudevents, snowplow
from stream_rec.sources.presets.preset import Ignored, Record

MAX_SOURCE_BYTES = 2**20  # Kafka's default limit; an order with its context is far larger than one event
_RECORDS_AT_ONCE = 1000  # so that their decoded objects stay in the processor's cache

# Decodes a value that begins with a zero byte and a schema's id. It may raise what is no record's fault.
Unframe = Callable[[bytes], Any]


def _no_registry(raw: bytes) -> Any:
    raise BadRecord("malformed", "the record seems to name a schema: set kafka_options.schema_registry")


@dataclass(frozen=True)
class Records:
    """Kafka records as columns. `headers` may be left empty."""

    values: Sequence[bytes | None]
    keys: Sequence[bytes | None]
    times: Sequence[float]
    headers: Sequence[cloudevents.Headers] = ()


class Decoder:
    """A record's value as plain objects, whichever encoding it has."""

    def __init__(
        self, source: SourceSettings, unframe: Unframe | None, limit: int = MAX_SOURCE_BYTES, shape: Any = Any
    ) -> None:
        """JSON objects lose what `shape` does not have."""
        self._json = msgspec.json.Decoder(shape).decode
        self._preset, self._unframe, self._limit = source.preset, unframe or _no_registry, limit

    def plan(self, records: Records) -> tuple[Sequence[Any], Callable[[Any], Any]]:
        """Something for each record, and the quickest function that makes its `value` of that."""
        raws: Sequence[Any] = records.values
        if self._preset == "cloudevents":
            return range(len(raws)), partial(self.value, records)
        if all(raws) and set(map(itemgetter(0), raws)) == {ord("{")} and max(map(len, raws)) <= self._limit:
            return raws, self._json
        return raws, self.decode

    def value(self, records: Records, position: int) -> Any:
        value = self.decode(records.values[position])
        if self._preset == "cloudevents":
            return cloudevents.structured(value, records.headers[position] if records.headers else ())
        return value

    def decode(self, raw: bytes | None) -> Any:
        if raw and len(raw) <= self._limit:
            if raw[0] == 0:
                return self._unframe(raw)
            if self._preset == "snowplow" and snowplow.is_line(raw):
                return snowplow.read_line(raw)
        return decode(raw, self._limit, msgspec.json.decode, msgspec.msgpack.decode)


class EventReader:
    """`source` is by default that of the topic in the settings."""

    def __init__(
        self,
        settings: Settings,
        topic: str,
        unframe: Unframe | None = None,
        source: SourceSettings | None = None,
    ) -> None:
        short_form = source is None and topic not in settings.sources
        source = source or settings.source_of(topic)
        self._parser, self._mapping = EventParser(settings), EventMapping(source, settings)
        self._decoder = Decoder(
            source, unframe, MAX_EVENT_BYTES if short_form else MAX_SOURCE_BYTES, self._mapping.shape
        )
        self._in_our_shape, self._event = short_form and not settings.events.fields, source.event or ""
        self._may_be_framed = unframe is not None

    def read(self, records: Records) -> tuple[EventBatch, list[Rejection], list[Merge]]:
        """Positions repeat where a record has several events. Ignored records are among the rejections."""
        values, times = records.values, records.times
        if self._in_our_shape and not (self._may_be_framed and any(v and v[0] == 0 for v in values)):
            return *self._parser.parse_records(values, times, self._event), []
        return self.read_objects(times, *self._decoder.plan(records))

    def read_objects(
        self, times: Sequence[float], sources: Sequence[Any], decode: Callable[[Any], Any] | None = None
    ) -> tuple[EventBatch, list[Rejection], list[Merge]]:
        """As `read`, given the records as plain objects, or something that `decode` makes those of."""
        batches, rejections, merges = [], list[Rejection](), list[Merge]()
        for start in range(0, len(times), _RECORDS_AT_ONCE):
            part = slice(start, start + _RECORDS_AT_ONCE)
            mapped, own_times = self._mapping.events(sources[part], decode), times[part]
            places = mapped.positions
            batch, refused = self._parser.parse_columns(
                mapped.fields, len(places), map(own_times.__getitem__, places)
            )
            batches.append(replace(batch, positions=start + np.array(places, np.int64)[batch.positions]))
            rejections += [
                one._replace(position=start + one.position) for one in passed_over(mapped, own_times, merges)
            ]
            rejections += [one._replace(position=start + places[one.position]) for one in refused]
        rejections.sort(key=lambda one: one.position)
        return EventBatch.joined(batches), rejections, merges


def passed_over(mapped: MappedEvents, times: Sequence[float], merges: list[Merge]) -> list[Rejection]:
    """What became of the records that gave no event. The merges that they ask for are added to `merges`."""
    rejections = list(mapped.rejections)
    for ignored, entry in mapped.merging:
        try:
            merges += _merges_of(entry, times[ignored.position])
            rejections.append(ignored)
        except RECORD_ERRORS as error:
            rejections.append(Rejection.of(ignored.position, error)._replace(user=ignored.user))
    return rejections


def _merges_of(entry: Record, produced: float) -> list[Merge]:
    """The merge that a mapped record asks for, if it has two different ids."""
    if entry.get("user_id") in (None, "") or entry.get("anonymous_id") in (None, ""):
        return []
    user, anonymous = _id(entry, "user_id"), _id(entry, "anonymous_id")
    return [Merge(user, _time(entry, produced), anonymous)] if user != anonymous else []


def _id(entry: Record, field: str) -> str:
    if type(entry.get(field)) not in (str, int):
        raise BadRecord("invalid", f"`{field}` must be text or a whole number")
    return id_text(entry[field], field)


def _time(entry: Record, produced: float) -> float:
    """As for an event, no later than the record's arrival: the fact would reach into the future."""
    stated = epoch_seconds(entry["timestamp"]) if entry.get("timestamp") else produced
    return min(stated, float(arrivals_of(np.array(stated), np.array(produced), time.time())))


class EntryReader:
    """Reads items or users. With no source, the records are those of our own topic."""

    def __init__(self, source: SourceSettings | None, unframe: Unframe | None = None) -> None:
        self._mapping = EntryMapping(source) if source else None
        self._decoder = Decoder(source or SourceSettings(), unframe)

    def items(self, records: Records) -> tuple[dict[int, ItemChange], list[Rejection]]:
        def read(at: int) -> ItemChange:
            if self._mapping is None:
                return parse_item_record(records.keys[at], records.values[at])
            return parse_item(self._entry(self._mapping, records, at))

        return _each(read, len(records.values))

    def users(self, records: Records) -> tuple[dict[int, list[UserChange]], list[Rejection]]:
        def read(at: int) -> list[UserChange]:
            if self._mapping is None:
                return [parse_user_change(records.values[at])]
            return _user_changes(self._entry(self._mapping, records, at), records.times[at])

        return _each(read, len(records.values))

    def _entry(self, mapping: EntryMapping, records: Records, at: int) -> Record:
        key = records.keys[at]
        if records.values[at] is not None or not key:
            return mapping.entry(self._decoder.value(records, at))
        # A key with no value is a deletion. The key is the id, or an object that may hold it.
        named = self._decoder.decode(key) if key[0] in b'\0{"' else key.decode()
        deleted = mapping.entry(named).get(mapping.id_field) if type(named) is dict else named
        if deleted is None:
            raise Ignored(f"a record with no value, whose key has no `{mapping.id_field}`")
        return {mapping.id_field: deleted, "deleted": True}


def _each(read: Callable[[int], Any], count: int) -> tuple[dict[int, Any], list[Rejection]]:
    results, rejections = {}, []
    for position in range(count):
        try:
            results[position] = read(position)
        except RECORD_ERRORS as error:
            rejections.append(Rejection.of(position, error))
    return results, rejections


def _user_changes(entry: Record, produced: float) -> list[UserChange]:
    user, at = _id(entry, "user_id"), _time(entry, produced)
    if msgspec.convert(entry.get("deleted") or False, bool, strict=False):
        return [Erase(user, at)]
    changes: list[UserChange] = [*_merges_of(entry, produced)]
    if "tags" in entry or "features" in entry:
        changes.append(SetInterests(user, at, parse_interests(entry)))
    if entry.get("attributes"):
        changes.append(SetAttributes(user, at, parse_attributes(entry["attributes"])))
    if not changes:
        raise Ignored("the record sets nothing")
    return changes
