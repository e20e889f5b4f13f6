"""The wire schema of events: from JSON, msgpack or plain objects to validated columns."""

import math
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import partial
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import astuple

from stream_rec.ids import MAX_ID_BYTES, item_key, item_keys
from stream_rec.settings import Settings
from stream_rec.settings.events import BUILT_IN_KINDS, COMMON_SPELLINGS, kind_of

MAX_EVENT_BYTES = 64 * 1024
MAX_FUTURE_SECONDS = 24 * 3600
UNKNOWN_WATCH_SHARE = 0.5
DWELL_HALF_SECONDS = 30.0

_MSGPACK_MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_WATCH, _DWELL, _RATING = (BUILT_IN_KINDS[name] for name in ("watch", "dwell", "rating"))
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
    def empty(cls) -> "EventBatch":
        types = (None, None, np.uint16, np.float64, np.float64, np.float64, np.uint64, None, np.int64)
        columns: list[Any] = [[] if dtype is None else np.zeros(0, dtype) for dtype in types]
        return cls(*columns)

    @classmethod
    def joined(cls, batches: Sequence["EventBatch"]) -> "EventBatch":
        """The batches end to end, with their positions as they are."""
        if len(batches) < 2:
            return batches[0] if batches else cls.empty()
        columns: list[Any] = [
            list(chain.from_iterable(parts)) if isinstance(parts[0], list) else np.concatenate(parts)
            for parts in zip(*(vars(batch).values() for batch in batches), strict=True)
        ]
        return cls(*columns)

    def span(self, begin: int, end: int) -> "EventBatch":
        """The events from row `begin` up to `end`."""
        return EventBatch(*(column[begin:end] for column in vars(self).values()))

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
        return value / _ticks_in_a_second(value)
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


def _ticks_in_a_second(epoch_time: float) -> int:
    return 1 if epoch_time < 1e11 else 10**3 if epoch_time < 1e14 else 10**6 if epoch_time < 1e17 else 10**9


def _amount(value: float | None, field: str) -> float:
    if value is None or not 0 <= value < math.inf:
        raise BadRecord("bad_value", f"`{field}` must be a finite number, 0 or more")
    return value


def _bare(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.lower())


class _Stated(WireEvent, gc=False):
    """An event as it came. That it lacks an id is for the parser to say, which knows the likely cause."""

    user_id: str | int = None  # type: ignore[assignment]
    item_id: str | int = None  # type: ignore[assignment]


_json = msgspec.json.Decoder(_Stated, strict=False).decode
_msgpack = msgspec.msgpack.Decoder(_Stated, strict=False).decode
_COLUMN_TYPES = {name: list[kind | None] for name, kind in WireEvent.__annotations__.items()}  # type: ignore[valid-type]

Column = Callable[[str], list[Any]]  # from a field's name to its value in each event, or None


def _from_bytes(raw: bytes | None) -> WireEvent:
    return decode(raw, MAX_EVENT_BYTES, _json, _msgpack)


def _from_object(source: Any) -> WireEvent:
    return msgspec.convert(source, _Stated, strict=False)


def _from_cell(field: str, cell: Any) -> Any:
    return cell if cell is None else getattr(_from_object({field: cell}), field)


class Faults(dict[int, Rejection]):
    """The first fault of each row of a batch."""

    def each(
        self, read: Callable[..., Any], *columns: Iterable[Any], blank: Any, rows: Sequence[int] = ()
    ) -> list[Any]:
        """`read` of each row's cells, or `blank` where it raises. `rows` numbers them, if they are a part."""
        results: list[Any] = []
        calls = map(read, *columns)
        while True:
            try:
                results.extend(calls)  # after an error, both are where they were
                return results
            except RECORD_ERRORS as error:
                self.note(rows[len(results)] if rows else len(results), error)
                results.append(blank)

    def note(self, row: int, error: Exception) -> None:
        self.setdefault(row, Rejection.of(row, error))


def _missing(field: str) -> BadRecord:
    return BadRecord("invalid", f"Object missing required field `{field}`")


def _required_id(value: str | int | None, field: str) -> str:
    if value is None:
        raise _missing(field)
    return id_text(value, field)


def _ids(cells: list[Any], field: str, faults: Faults) -> list[Any]:
    """`id_text` of each, or None. A column of short ASCII text or of numbers is passed at one look."""
    if (types := set(map(type, cells))) in ({str}, {int}):
        with suppress(ValueError):  # a number of thousands of digits
            texts = cells if str in types else list(map(str, cells))
            if "".join(texts).isascii() and all(texts) and max(map(len, texts)) <= MAX_ID_BYTES:
                return texts
    return faults.each(_required_id, cells, repeat(field), blank=None)


def _seconds(cells: list[Any], defaults: Iterable[float], faults: Faults) -> np.ndarray:
    """`epoch_seconds` of each, at one go where all are written alike."""
    types, numbers = set(map(type, cells)), None
    with suppress(ValueError, OverflowError):
        if types == {str}:
            moments = list(map(datetime.fromisoformat, cells))
            if all(map(attrgetter("tzinfo"), moments)):
                numbers = np.fromiter(map(datetime.timestamp, moments), np.float64, len(cells))
        elif types and types <= {int, float}:
            numbers = np.fromiter(cells, np.float64, len(cells))
    if numbers is not None:
        least, most = numbers.min(), numbers.max()
        # From 2**53 on, a whole number has lost digits as a float.
        if least > 0 and most < 2**53 and _ticks_in_a_second(least) == _ticks_in_a_second(most):
            return numbers / _ticks_in_a_second(most)
    if types == {type(None)}:
        return np.fromiter(defaults, np.float64, len(cells))
    return np.array(faults.each(_stated_or, cells, defaults, blank=1.0), np.float64)


def _stated_or(stated: Any, default: float) -> float:
    return default if stated is None else epoch_seconds(stated)


def _id_hashes(cells: list[Any], faults: Faults) -> np.ndarray:
    if cells.count(None) == len(cells):
        return np.zeros(len(cells), np.uint64)
    with suppress(TypeError, UnicodeError):
        if all(cells):
            return np.fromiter(item_keys(cells), np.uint64, len(cells))
    return np.array(faults.each(_id_hash, cells, blank=0), np.uint64)


def _id_hash(own: str | int | None) -> int:
    return 0 if own is None or own == "" else item_key(str(own))


def _watched_share(ratio: float | None, watched: float | None, duration: float | None) -> float:
    if ratio is not None:
        return ratio if 0 <= ratio <= 1 else min(_amount(ratio, "watch_ratio"), 1.0)
    if watched is None:
        return UNKNOWN_WATCH_SHARE
    if not duration:
        raise BadRecord("bad_value", "`watched_seconds` needs a `duration_seconds` above 0")
    return min(_amount(watched, "watched_seconds") / _amount(duration, "duration_seconds"), 1.0)


def _squashed_dwell(stated: float | None) -> float:
    seconds = _amount(stated, "dwell_seconds")
    return seconds / (seconds + DWELL_HALF_SECONDS)


class EventParser:
    """Turns records into an `EventBatch`. A bad record becomes a `Rejection` and costs no other.

    It works a field at a time, so that most of its loops run inside the interpreter's own functions.
    """

    def __init__(self, settings: Settings) -> None:
        self._kinds = {name: kind_of(name) for name in settings.signals.weights}
        self._kinds |= {theirs: kind_of(ours) for theirs, ours in settings.events.names.items()}
        self._spellings = {spelling: kind_of(name) for spelling, name in COMMON_SPELLINGS.items()}
        self._spellings |= {_bare(name): kind for name, kind in self._kinds.items()}
        self._scale = settings.signals.rating_min, settings.signals.rating_max
        self._liked = {kind_of(name) for name, weight in settings.signals.weights.items() if weight > 0}

    def parse_records(
        self, records: Sequence[Any], times: Iterable[float], event: str = ""
    ) -> tuple[EventBatch, list[Rejection]]:
        """Parse Kafka values. `times` and `event` give each one's time and event name if it states none."""
        with suppress(*RECORD_ERRORS):
            if max(map(len, records), default=0) <= MAX_EVENT_BYTES:
                return self._parse_events(list(map(_json, records)), times, event, Faults())
        faults = Faults()
        return self._parse_events(faults.each(_from_bytes, records, blank=_Stated()), times, event, faults)

    def parse_objects(
        self, objects: Iterable[Any], times: Iterable[float] | None = None
    ) -> tuple[EventBatch, list[Rejection]]:
        """Parse dicts. Numbers may be text. A missing time is now."""
        faults = Faults()
        return self._parse_events(faults.each(_from_object, objects, blank=_Stated()), times, "", faults)

    def parse_columns(
        self, columns: Mapping[str, list[Any]], count: int, times: Iterable[float] | None = None
    ) -> tuple[EventBatch, list[Rejection]]:
        """As `parse_objects`, given some fields' values in each of `count` objects. None is no value."""
        faults, typed, blank = Faults(), {}, [None] * count
        for field in filter(columns.__contains__, _COLUMN_TYPES):
            try:
                typed[field] = msgspec.convert(columns[field], _COLUMN_TYPES[field], strict=False)
            except RECORD_ERRORS:
                typed[field] = faults.each(partial(_from_cell, field), columns[field], blank=None)
        return self._parse(lambda field: typed.get(field, blank), times, "", faults)

    def kind(self, name: str) -> int | None:
        """The code of an event's name in any case and punctuation, or None if it has no weight."""
        kind = self._kinds.get(name, self._kinds.get(name.strip().lower()))
        if kind is None:
            kind = self._spellings.get(_bare(name))
        if kind is not None and len(self._kinds) < _MAX_SPELLINGS:
            self._kinds[name] = kind
        return kind

    def _parse_events(
        self, events: list[WireEvent], times: Iterable[float] | None, event: str, faults: Faults
    ) -> tuple[EventBatch, list[Rejection]]:
        cells, fields = list(chain.from_iterable(map(astuple, events))), WireEvent.__struct_fields__
        return self._parse(lambda field: cells[fields.index(field) :: len(fields)], times, event, faults)

    def _parse(
        self, column: Column, times: Iterable[float] | None, event: str, faults: Faults
    ) -> tuple[EventBatch, list[Rejection]]:
        now, users = time.time(), _ids(column("user_id"), "user_id", faults)
        count, names, items = len(users), column("event"), column("item_id")
        try:
            kinds = np.fromiter(map(self._kinds.__getitem__, names), np.uint16, count)
        except KeyError:
            names = [name or event for name in names]
            kinds = np.array(faults.each(self._required_kind, names, items, blank=0), np.uint16)
        seconds = _seconds(column("timestamp"), repeat(now) if times is None else times, faults)
        for row in np.flatnonzero(~((seconds > 0) & (seconds <= now + MAX_FUTURE_SECONDS))).tolist():
            faults.note(row, BadRecord("bad_time", "`timestamp` must be after 1970 and at most a day ahead"))
        items, values = _ids(items, "item_id", faults), self._values(column, kinds, faults)
        quantities, stated = np.zeros(count), column("quantity")
        if stated.count(None) < count:
            quantities[:] = faults.each(self._quantity, kinds.tolist(), stated, blank=0.0)
        id_hashes, list_ids = _id_hashes(column("event_id"), faults), column("list_id")
        if list_ids.count(None) < count:
            _ids(list_ids if all(list_ids) else [one or "-" for one in list_ids], "list_id", faults)
            list_ids = [one or None for one in list_ids] if "" in list_ids else list_ids
        positions = np.arange(count)
        batch = EventBatch(users, items, kinds, seconds, values, quantities, id_hashes, list_ids, positions)
        rejections = [faults[row]._replace(user=users[row]) for row in sorted(faults)]
        return batch.take(np.delete(positions, list(faults))) if faults else batch, rejections

    def _required_kind(self, name: str, item: str | int | None) -> int:
        if not name:
            raise _missing("item_id" if item is None else "event")
        if (kind := self._kinds.get(name)) is not None or (kind := self.kind(name)) is not None:
            return kind
        if item is None:  # such as a heartbeat, which no weight would make usable
            raise BadRecord("invalid", f"unknown `event` {name[:60]!r} has no item: add it to `ignore`")
        raise BadRecord(
            "unknown_event",
            f"unknown `event` {name[:60]!r}: map it in `names`, or give it a weight in signals.weights",
        )

    def _values(self, column: Column, kinds: np.ndarray, faults: Faults) -> np.ndarray:
        values = np.zeros(len(kinds))
        readers: list[tuple[int, Callable[..., float], tuple[str, ...]]] = [
            (_WATCH, _watched_share, ("watch_ratio", "watched_seconds", "duration_seconds")),
            (_DWELL, _squashed_dwell, ("dwell_seconds",)),
            (_RATING, self._place_on_scale, ("rating",)),
        ]
        for kind, read, fields in readers:
            own = kinds == kind
            if rows := own.nonzero()[0].tolist():
                cells = (map(column(field).__getitem__, rows) for field in fields)
                values[own] = faults.each(read, *cells, blank=0.0, rows=rows)
        return values

    def _quantity(self, kind: int, value: float | None) -> float:
        if value is None:
            return 0.0
        if value < 0 and kind in self._liked:
            raise BadRecord("bad_value", "`quantity` is negative: a return is no sign of interest")
        return _amount(abs(value), "quantity")

    def _place_on_scale(self, rating: float | None) -> float:
        low, high = self._scale
        if rating == 0.5 and self._scale == (1, 5):  # half a star, where five stars come in halves
            return 0.0
        if rating is None or not low <= rating <= high:
            scale = f"{low:g} to {high:g} (signals.rating_min and rating_max)"
            raise BadRecord("bad_value", f"`rating` must be a number from {scale}")
        return (rating - low) / (high - low)
