"""From the objects of a request to Kafka records that hold the known fields and nothing else."""

import json
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from stream_rec.ids import MAX_ID_BYTES
from stream_rec.schema.attributes import AttributeChanges, parse_attributes
from stream_rec.schema.events import MAX_EVENT_BYTES, RECORD_ERRORS, Rejection, WireEvent
from stream_rec.schema.items import (
    MAX_ITEM_BYTES,
    Interests,
    WireInterests,
    WireItem,
    parse_interests,
    parse_item,
    parse_item_record,
)
from stream_rec.settings import Settings
from stream_rec.sources.topics import EventReader, Records

# Field names, each with the fields to keep inside it, or with none if it is kept whole.
_Fields = dict[str, "_Fields"]
_IGNORED_NAMES = 100


@dataclass(frozen=True)
class Checked:
    """One record for each object. Bad ones go to Kafka too: ingest counts them and keeps a dead letter."""

    records: Iterable[tuple[bytes | None, bytes]]
    ids: dict[int, str]  # the user or item of each good one, by position
    rejections: list[Rejection]
    dropped: set[str]  # the paths of the unknown fields


class EventChecker:
    """Thread-safe."""

    def __init__(self, settings: Settings) -> None:
        self._reader = EventReader(settings, settings.topics.events)
        self._fields = _tree([*WireEvent.__struct_fields__, *settings.events.fields.values()])
        self._lock, self._next_micros = threading.Lock(), 0

    def check(self, objects: Sequence[Any]) -> Checked:
        """Events with no time get consecutive microseconds from now, so they stay distinct and in order."""
        with self._lock:
            first = max(self._next_micros, time.time_ns() // 1000)
            self._next_micros = first + len(objects)
        dropped: set[str] = set()
        events = [_pruned(source, self._fields, dropped) for source in objects]
        for micros, event in enumerate(events, first):
            if isinstance(event, dict) and event.get("timestamp") is None:
                event["timestamp"] = micros
        # The very bytes that ingest will see are judged, so that it cannot come to another verdict.
        values = [_encoded(event, MAX_EVENT_BYTES) for event in events]
        times = [first / 1e6] * len(values)
        batch, rejections, _ = self._reader.read(Records(values, (), times))
        # JSON has no NaN, and the decoder would only name a byte. From the object it names the field.
        refused = [events[bad.position] for bad in rejections]
        for at, _, reason, _ in self._reader.read_objects(times[: len(refused)], refused)[1]:
            rejections[at] = rejections[at]._replace(reason=reason)
        users = dict(zip(batch.positions.tolist(), batch.users, strict=True))
        keys = (users[at].encode() if at in users else None for at in range(len(values)))
        return Checked(list(zip(keys, values, strict=True)), users, rejections, dropped)


def check_items(objects: Iterable[Any]) -> Checked:
    """Each is checked as its record is taken, so the records of a catalogue are never held together.

    The other fields are complete only once all `records` have been taken.
    """

    def records() -> Iterator[tuple[bytes | None, bytes]]:
        fields = _tree(WireItem.__struct_fields__)
        for position, source in enumerate(objects):
            item = _pruned(source, fields, checked.dropped)
            key, value = None, _encoded(item, MAX_ITEM_BYTES)
            try:
                checked.ids[position] = item_id = _id_of(item, value)
                key = item_id.encode()
            except RECORD_ERRORS as error:
                checked.rejections.append(Rejection.of(position, error))
            yield key, value

    checked = Checked(records(), {}, [], set())
    return checked


def _id_of(item: Any, value: bytes) -> str:
    """As with events, the bytes are judged, and the object gives the better reason. Raises RECORD_ERRORS."""
    try:
        return parse_item_record(None, value).item_id
    except RECORD_ERRORS:
        parse_item(item)
        raise


class WireUser(WireInterests):
    attributes: dict[str, Any] | msgspec.UnsetType | None = msgspec.UNSET


@dataclass(frozen=True)
class Statement:
    """What one request states about a user."""

    interests: Interests | None  # None leaves them as they are
    attributes: AttributeChanges | None  # None clears them all
    dropped: set[str]


def check_user(source: Any) -> Statement:
    """Raises one of `RECORD_ERRORS`.

    Of the objects with neither tags nor features, only `{}` clears the interests, so a misspelt field cannot.
    """
    wire = msgspec.convert(source, WireUser, strict=False)
    sets_interests = not source or not source.keys().isdisjoint(WireInterests.__struct_fields__)
    return Statement(
        parse_interests(source) if sets_interests else None,
        None if wire.attributes is None else parse_attributes(wire.attributes or {}),
        source.keys() - WireUser.__struct_fields__,
    )


def ignored(dropped: set[str]) -> list[str]:
    """The names of dropped fields, as an answer gives them."""
    shown = (field[:MAX_ID_BYTES].encode(errors="backslashreplace").decode() for field in dropped)
    return sorted(shown)[:_IGNORED_NAMES]


def _tree(paths: Iterable[str]) -> _Fields:
    tree: _Fields = {}
    for path in paths:
        branch = tree
        for step in path.split("."):
            branch = branch.setdefault(step, {})
    return tree


def _pruned(source: Any, fields: _Fields, dropped: set[str], path: str = "") -> Any:
    """Only the known fields. The paths of the others are added to `dropped`."""
    if not isinstance(source, dict | list):
        return source
    if isinstance(source, list):  # where an object should be: it is rejected as well when empty
        return []
    kept = {}
    for name, value in source.items():
        if name not in fields:
            dropped.add(path + name)
        else:
            kept[name] = _pruned(value, fields[name], dropped, f"{path}{name}.") if fields[name] else value
    return kept


def _encoded(value: Any, limit: int) -> bytes:
    """What is over the limit is cut to just over it, so that Kafka takes it and ingest rejects it."""
    try:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    except RecursionError:
        return b""
    return text.encode(errors="backslashreplace")[: limit + 1]
