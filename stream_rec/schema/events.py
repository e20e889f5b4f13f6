"""The wire schema of events: from JSON, msgpack or plain objects to validated columns."""

import math
import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from itertools import chain, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_rec.ids import MAX_ID_BYTES, item_key
from stream_rec.settings import Settings
from stream_rec.settings.events import BUILT_IN_KINDS, COMMON_SPELLINGS, kind_of

MAX_EVENT_BYTES = 64 * 1024
MAX_FUTURE_SECONDS = 24 * 3600
UNKNOWN_WATCH_SHARE = 0.5
DWELL_HALF_SECONDS = 30.0

_BRACE = ord("{")
_MSGPACK_MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_WATCH, _DWELL, _RATING = (BUILT_IN_KINDS[name] for name in ("watch", "dwell", "rating"))
_VALUED = frozenset([_WATCH, _DWELL, _RATING])
_MAX_SPELLINGS = 1000  # remembered, so that each is worked out once


class BadRecord(ValueError):
    """A record that cannot be used. `code` is one of a fixed few, for metrics; the message is for people."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


# What decoding or checking a record can raise. ValueError covers bad UTF-8 and over-long integers.
RECORD_ERRORS = (ValueError, msgspec.MsgspecError, RecursionError, OverflowError, TypeError)


class Rejection(NamedTuple):
    position: int  # in the input
    code: str
    reason: str
    user: str | None = None  # where the record names one: their shard then counts it, as it would the event

    @classmethod
    def of(cls, position: int, error: Exception) -> "Rejection":
        if isinstance(error, BadRecord):
            return cls(position, error.code, str(error))
        if isinstance(error, msgspec.ValidationError):
            return cls(position, "invalid", str(error)[:300])
        if isinstance(error, RecursionError):
            return cls(position, "malformed", "the record is nested too deeply")
        return cls(position, "malformed", f"not a JSON object or msgpack map in UTF-8: {str(error)[:200]}")


class WireEvent(msgspec.Struct, gc=False):
    user_id: str | int
    item_id: str | int
    event: str | None = None
    timestamp: Any = None
    watch_ratio: float | None = None
    watched_seconds: float | None = None
    duration_seconds: float | None = None
    dwell_seconds: float | None = None
    rating: float | None = None
    event_id: str | int | None = None
    list_id: str | None = None
    quantity: float | None = None


@dataclass(frozen=True)
class EventBatch:
    """Valid events, one entry each in every column."""

    users: list[str]
    items: list[str]
    kinds: np.ndarray  # uint16, see `kind_of`
    times: np.ndarray  # float64 epoch seconds
    values: np.ndarray  # float64 in 0..1: share watched, place on the rating scale, or squashed dwell
    quantities: np.ndarray  # float64 count or hours, 0 where the event has none
    id_hashes: np.ndarray  # uint64 hash of the event's own id, 0 where it has none
    list_ids: list[str | None]
    positions: np.ndarray  # int64 place in the input, which rejected records leave gaps in

    def __len__(self) -> int:
        return len(self.users)

    @classmethod
    def of(cls, cells: list[Any]) -> "EventBatch":
        """From the values of all columns, row after row."""
        types = (None, None, np.uint16, np.float64, np.float64, np.float64, np.uint64, None, np.int64)
        columns: list[Any] = [
            cells[i :: len(types)] if dtype is None else np.array(cells[i :: len(types)], dtype)
            for i, dtype in enumerate(types)
        ]
        return cls(*columns)

    @classmethod
    def joined(cls, batches: Sequence["EventBatch"]) -> "EventBatch":
        """The batches end to end, with their positions as they are."""
        if len(batches) < 2:
            return batches[0] if batches else cls.of([])
        columns: list[Any] = [
            list(chain.from_iterable(parts)) if isinstance(parts[0], list) else np.concatenate(parts)
            for parts in zip(*(vars(batch).values() for batch in batches), strict=True)
        ]
        return cls(*columns)

    def take(self, rows: np.ndarray) -> "EventBatch":
        """The events at these row numbers, in that order."""
        picked = rows.tolist()
        columns: list[Any] = [
            [column[row] for row in picked] if isinstance(column, list) else column[rows]
            for column in vars(self).values()
        ]
        return EventBatch(*columns)


def decode(
    raw: bytes | None, limit: int, json: Callable[[bytes], Any], msgpack: Callable[[bytes], Any]
) -> Any:
    """Decode one Kafka value with whichever of the two decoders its first byte calls for."""
    if not raw:
        raise BadRecord("empty", "the record has no value")
    if len(raw) > limit:
        raise BadRecord("too_large", f"the record has {len(raw):,} bytes; the limit is {limit:,}")
    return msgpack(raw) if raw[0] in _MSGPACK_MAPS else json(raw)


def id_text(value: str | int, field: str) -> str:
    text = f"{value}"
    if 0 < len(text) <= MAX_ID_BYTES and (text.isascii() or len(text.encode()) <= MAX_ID_BYTES):
        return text
    raise BadRecord("invalid", f"`{field}` must have 1 to {MAX_ID_BYTES} bytes")


def epoch_seconds(value: Any, field: str = "timestamp", zone: tzinfo = UTC) -> float:
    """Read epoch seconds, ms, µs or ns, told apart by size, or ISO 8601, in `zone` if it names none.

    Only `published_at` may lie before 1970, as that of a book or a film does.
    """
    if type(value) is int or type(value) is float:
        if field == "published_at" and -1e20 < value <= 0:
            return value and -epoch_seconds(-value)
        if not 0 < value < 1e20:
            raise BadRecord("bad_time", f"`{field}` is not a time after 1970")
        return value / (1 if value < 1e11 else 10**3 if value < 1e14 else 10**6 if value < 1e17 else 10**9)
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.strip()) if ":" in value else float(value)
        except ValueError:
            try:
                value = datetime.fromisoformat(value.strip())
            except ValueError:
                raise BadRecord("bad_time", f"`{field}` is neither epoch time nor ISO 8601") from None
    if isinstance(value, datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=zone)).timestamp()
    if type(value) is float:
        return epoch_seconds(value, field)
    raise BadRecord("bad_time", f"`{field}` must be a number or ISO 8601 text")


def _amount(value: float | None, field: str) -> float:
    if value is None or not 0 <= value < math.inf:
        raise BadRecord("bad_value", f"`{field}` must be a finite number, 0 or more")
    return value


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.lower())


_json = msgspec.json.Decoder(WireEvent, strict=False).decode
_msgpack = msgspec.msgpack.Decoder(WireEvent, strict=False).decode


def _from_bytes(raw: bytes | None) -> WireEvent:
    return decode(raw, MAX_EVENT_BYTES, _json, _msgpack)


def _from_object(source: Any) -> WireEvent:
    return msgspec.convert(source, WireEvent, strict=False)


def _watched_share(event: WireEvent) -> float:
    if event.watch_ratio is not None:
        return min(_amount(event.watch_ratio, "watch_ratio"), 1.0)
    if event.watched_seconds is None:
        return UNKNOWN_WATCH_SHARE
    if not event.duration_seconds:
        raise BadRecord("bad_value", "`watched_seconds` needs a `duration_seconds` above 0")
    watched = _amount(event.watched_seconds, "watched_seconds")
    return min(watched / _amount(event.duration_seconds, "duration_seconds"), 1.0)


class EventParser:
    """Turns records into an `EventBatch`. A bad record becomes a `Rejection` and costs no other."""

    def __init__(self, settings: Settings) -> None:
        self._kinds = {name: kind_of(name) for name in settings.signals.weights}
        self._kinds |= {theirs: kind_of(ours) for theirs, ours in settings.events.names.items()}
        self._spellings = {spelling: kind_of(name) for spelling, name in COMMON_SPELLINGS.items()}
        self._spellings |= {_bare(name): kind for name, kind in self._kinds.items()}
        self._scale = settings.signals.rating_min, settings.signals.rating_max
        self._liked = {kind_of(name) for name, weight in settings.signals.weights.items() if weight > 0}

    def parse_records(
        self, records: Sequence[bytes | None], times: Iterable[float], events: Iterable[str] | None = None
    ) -> tuple[EventBatch, list[Rejection]]:
        """Parse Kafka values. `times` and `events` give each one's time and event name if it states none."""
        all_json = all(raw and raw[0] == _BRACE and len(raw) <= MAX_EVENT_BYTES for raw in records)
        return self._parse(_json if all_json else _from_bytes, records, times, events or repeat(""))

    def parse_objects(
        self, objects: Iterable[Any], times: Iterable[float] | None = None
    ) -> tuple[EventBatch, list[Rejection]]:
        """Parse dicts, or `WireEvent`s as they are. Numbers may be text. A missing time is now."""
        return self._parse(_from_object, objects, repeat(time.time()) if times is None else times, repeat(""))

    def kind(self, name: str) -> int | None:
        """The code of an event's name in any case and punctuation, or None if it has no weight."""
        kind = self._kinds.get(name, self._kinds.get(name.strip().lower()))
        if kind is None:
            kind = self._spellings.get(_bare(name))
        if kind is not None and len(self._kinds) < _MAX_SPELLINGS:
            self._kinds[name] = kind
        return kind

    def _parse(
        self,
        read: Callable[[Any], WireEvent],
        sources: Iterable[Any],
        times: Iterable[float],
        events: Iterable[str],
    ) -> tuple[EventBatch, list[Rejection]]:
        latest = time.time() + MAX_FUTURE_SECONDS
        cells: list[Any] = []  # row after row: a tuple an event would keep the garbage collector busy
        rejections = []
        for position, (source, default_time, default_event) in enumerate(
            zip(sources, times, events, strict=False)
        ):
            user = None
            try:
                event = read(source)
                user = id_text(event.user_id, "user_id")
                name = event.event or default_event
                kind = self._kinds.get(name)
                if kind is None:
                    kind = self._loose_kind(name)
                seconds = default_time if event.timestamp is None else epoch_seconds(event.timestamp)
                if not 0 < seconds <= latest:
                    raise BadRecord("bad_time", "`timestamp` must be after 1970 and at most a day ahead")
                cells += (
                    user,
                    id_text(event.item_id, "item_id"),
                    kind,
                    seconds,
                    self._value(kind, event) if kind in _VALUED else 0.0,
                    0.0 if event.quantity is None else self._quantity(kind, event.quantity),
                    0 if (own := event.event_id) is None or own == "" else item_key(str(own)),
                    event.list_id if event.list_id and id_text(event.list_id, "list_id") else None,
                    position,
                )
            except RECORD_ERRORS as error:
                rejections.append(Rejection.of(position, error)._replace(user=user))
        return EventBatch.of(cells), rejections

    def _loose_kind(self, name: str) -> int:
        if not name:
            raise BadRecord("invalid", "Object missing required field `event`")
        kind = self.kind(name)
        if kind is None:
            raise BadRecord(
                "unknown_event",
                f"unknown `event` {name[:60]!r}: map it in `names`, or give it a weight in signals.weights",
            )
        return kind

    def _quantity(self, kind: int, value: float) -> float:
        if value < 0 and kind in self._liked:
            raise BadRecord("bad_value", "`quantity` is negative: a return is no sign of interest")
        return _amount(abs(value), "quantity")

    def _value(self, kind: int, event: WireEvent) -> float:
        if kind == _WATCH:
            return _watched_share(event)
        if kind == _DWELL:
            seconds = _amount(event.dwell_seconds, "dwell_seconds")
            return seconds / (seconds + DWELL_HALF_SECONDS)
        low, high = self._scale
        if event.rating == 0.5 and self._scale == (1, 5):  # half a star, where five stars come in halves
            return 0.0
        if event.rating is None or not low <= event.rating <= high:
            scale = f"{low:g} to {high:g} (signals.rating_min and rating_max)"
            raise BadRecord("bad_value", f"`rating` must be a number from {scale}")
        return (event.rating - low) / (high - low)
