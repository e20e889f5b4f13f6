"""An event log from a file. Rows become wire events, and `EventParser` alone judges them."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl
from xxhash import xxh3_64_hexdigest

from stream_rec.errors import StreamRecError
from stream_rec.schema.events import EventBatch, EventParser, WireEvent
from stream_rec.settings import Settings
from stream_rec.settings.events import UNDOING
from stream_rec.sources.files.cells import as_ids, as_numbers, as_text
from stream_rec.sources.files.columns import ITEM_HEADERS, Layout
from stream_rec.sources.files.options import ReadOptions
from stream_rec.sources.files.table import BadRow, Table, naming, read_table
from stream_rec.sources.files.times import as_times

_FIELDS = WireEvent.__struct_fields__
_IDS = ("user_id", "item_id", "event_id", "list_id")
_ALIASES = dict.fromkeys(_FIELDS, ()) | {
    "user_id": ("user uid customerid visitorid memberid personid userkey", "customer visitor sessionid"),
    "item_id": ITEM_HEADERS,
    "event": ("eventtype eventname", "action behavior behaviour behaviortype interaction interactiontype"),
    "timestamp": ("ts tstamp datetime eventtime eventtimestamp unixtime", "time date createdat invoicedate"),
    "rating": ("stars",),
}
# Slower than any pace or rhythm that marks a bot.
_UNHURRIED_MILLIS = 11_000
# Of these the latest decides, so the same row in another file is news.
_REVERSIBLE = ["like", "dislike", "rating", *UNDOING, *UNDOING.values()]


@dataclass(frozen=True)
class EventLog:
    """`batch` has the valid rows in time order, ties in file order. `rejections` has the others, by line."""

    batch: EventBatch
    rejections: list[BadRow]
    _frame: pl.DataFrame
    _irregular: dict[int, dict[str, Any]]

    def __len__(self) -> int:
        return len(self.batch) + len(self.rejections)

    def payloads(self) -> Iterator[tuple[bytes | None, bytes]]:
        """A Kafka key and JSON value for every row: `batch`, which they parse back to, then the rejected."""
        encode = msgspec.json.Encoder().encode
        names = self._frame.columns
        rows = self._frame[self.batch.positions].iter_rows()
        for user, position, row in zip(self.batch.users, self.batch.positions.tolist(), rows, strict=True):
            yield user.encode(), encode(self._irregular.get(position) or _given(names, row))
        for rejection in self.rejections:
            yield None, rejection.record


def read_events(path: Path | str, settings: Settings, options: ReadOptions | None = None) -> EventLog:
    """Read a whole log; `-` is standard input.

    A bad row is reported and costs no other. A file that cannot be read, or could be read in two ways,
    raises StreamRecError.
    """
    options = options or ReadOptions()
    layout = Layout(_ALIASES, ("user_id", "item_id"), options.columns, dict(settings.events.fields.items()))
    with naming(path):
        table = read_table(path, layout, options)
        table, columns = _without_bad_ids(table, table.fields(layout))
        frame, unread = _typed(columns, table.lines, options)
    if "timestamp" in frame and (
        frame["timestamp"].count() or any("timestamp" in u for u in unread.values())
    ):
        for row in frame["timestamp"].is_null().arg_true():
            unread.setdefault(row, {}).setdefault("timestamp", "")
    else:
        frame = _with_times(frame, settings)

    # A row with a cell that could not be read goes to the parser with that cell as it was written.
    incomplete = frame["user_id"].is_null() | frame["item_id"].is_null()
    irregular = {
        row: _given(frame.columns, frame.row(row)) | unread.get(row, {})
        for row in [*unread, *incomplete.arg_true()]
    }
    cells = (_cells(frame[name]) if name in frame.columns else repeat(None) for name in _FIELDS)
    events = map(irregular.get, count(), map(WireEvent, *cells))
    batch, rejected = EventParser(settings).parse_objects(events)
    if np.any(np.diff(batch.times) < 0):
        batch = batch.take(np.argsort(batch.times, kind="stable"))

    rejections = list(table.faults)
    for row, code, reason, _ in rejected:
        record = msgspec.json.encode(irregular.get(row) or _given(frame.columns, frame.row(row)))
        rejections.append(BadRow(int(table.lines[row]), code, reason, record))
    return EventLog(batch, sorted(rejections), frame, irregular)


def _cells(column: pl.Series) -> list[Any]:
    """Equal texts share one object, which saves memory and later hashing."""
    if column.dtype != pl.String:
        return column.to_list()
    distinct = column.drop_nulls().unique()
    codes = column.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1)
    return np.array([*distinct.to_list(), None], object)[codes.to_numpy()].tolist()


def _given(names: list[str], row: tuple[Any, ...]) -> dict[str, Any]:
    return {name: value for name, value in zip(names, row, strict=True) if value is not None}


def _without_bad_ids(table: Table, columns: dict[str, pl.Series]) -> tuple[Table, dict[str, pl.Series]]:
    """Turn ids into text, and leave out the rows where that would alter one."""
    for name in _IDS:
        if name in columns:
            ids, bad = as_ids(columns[name])
            columns = columns | {name: ids}
            if bad.any():
                table = table.without(bad, f"`{name}` must be text or an exact whole number")
                columns = {field: column.filter(~bad) for field, column in columns.items()}
    return table, columns


def _typed(
    columns: dict[str, pl.Series], lines: np.ndarray, options: ReadOptions
) -> tuple[pl.DataFrame, dict[int, dict[str, str]]]:
    """The columns in their wire types, and by row and field the text of each cell that has none."""
    typed: dict[str, pl.Series] = {}
    unread: dict[int, dict[str, str]] = {}
    for name, column in columns.items():
        if name in _IDS or name == "event":
            typed[name] = as_text(column)
            continue
        typed[name], bad = (
            as_times(column, lines, options) if name == "timestamp" else as_numbers(column, lines)
        )
        for row, text in zip(bad.arg_true(), as_text(column.filter(bad)), strict=True):
            unread.setdefault(row, {})[name] = text

    default = options.event or ("rating" if "rating" in typed and "event" not in typed else None)
    if default is None and "event" not in typed:
        raise StreamRecError(
            "there is no event column. Say what the rows are, such as --event click, "
            "or name the column with --column event=HEADER."
        )
    event = pl.col("event").fill_null(pl.lit(default)) if "event" in typed else pl.lit(default)
    return pl.DataFrame(typed).with_columns(event=event), unread


def _with_times(frame: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Give rows without a time one, in file order and ending now, and an id that a second reading repeats."""
    digest = xxh3_64_hexdigest(frame.write_csv().encode())
    frame = frame.with_columns(timestamp=pl.lit(None, pl.Int64))
    if not frame["timestamp"].has_nulls():
        return frame
    timeless = pl.col("timestamp").is_null()
    signals, now = settings.signals, int(time.time() * 1000)
    users = frame.filter(timeless)["user_id"]
    busy = users.unique_counts() >= min(
        signals.bot_events_per_minute, signals.bot_events_per_hour, signals.bot_even_events
    )
    step = min(_UNHURRIED_MILLIS, now // 2 // len(users)) if busy.any() else 1
    made_up = now - (timeless.cum_sum(reverse=True).cast(pl.Int64) - 1) * step

    others = [name for name in frame.columns if name not in ("user_id", "event", "timestamp", "event_id")]
    content = pl.concat_str(
        pl.col("event").str.to_lowercase(),
        *(pl.format(f"{name}={{}}", pl.col(name)) for name in others),
        pl.when(pl.col("event").str.to_lowercase().replace(settings.events.names).is_in(_REVERSIBLE)).then(
            pl.lit(digest)
        ),
        separator="|",
        ignore_nulls=True,
    )
    repeats = timeless.cum_sum().over("user_id", "content")
    event_id = pl.when(timeless).then(pl.format("{}#{}", "content", repeats))
    return (
        frame.with_columns(content=content)
        .with_columns(
            timestamp=pl.col("timestamp").fill_null(made_up),
            event_id=pl.col("event_id").fill_null(event_id) if "event_id" in frame else event_id,
        )
        .drop("content")
    )
