"""From a log's tables to frames of wire fields: which columns are used, and how their cells are read."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from stream_rec.schema.changes import Merge
from stream_rec.schema.events import EventParser, WireEvent
from stream_rec.settings import Settings
from stream_rec.settings.events import BUILT_IN_KINDS
from stream_rec.sources.files.cells import as_ids, as_numbers, as_text, id_clues, number_clues
from stream_rec.sources.files.columns import ITEM_HEADERS, MORE_ITEM_HEADERS, Layout
from stream_rec.sources.files.formats import read_tables
from stream_rec.sources.files.inputs import Input
from stream_rec.sources.files.options import ReadOptions, WatchUnit
from stream_rec.sources.files.survey import FindClues, Signs, Survey, matched
from stream_rec.sources.files.table import BadRow, ObjectTable, Table, as_json, unusable
from stream_rec.sources.files.times import as_times, time_clues
from stream_rec.sources.headers import plain
from stream_rec.sources.mapping import IGNORED, MERGE, EventMapping
from stream_rec.sources.topics import passed_over

FIELDS = WireEvent.__struct_fields__
IDS = ("user_id", "item_id", "event_id", "list_id")
# Later groups yield to earlier ones, so a name added at the end never changes how a file was read.
ALIASES: dict[str, tuple[str, ...]] = dict.fromkeys(FIELDS, ()) | {
    "user_id": (
        "user uid customerid visitorid memberid personid userkey",
        "customer visitor sessionid",
        "reviewerid session",
    ),
    "item_id": (*ITEM_HEADERS, MORE_ITEM_HEADERS),
    "event": ("eventtype eventname", "action behavior behaviour behaviortype interaction interactiontype"),
    "timestamp": (
        "ts tstamp datetime eventtime eventtimestamp unixtime",
        "time date createdat invoicedate",
        "occurredat happenedat timestampms timems unixreviewtime",
    ),
    "rating": ("stars",),
    "quantity": ("qty", "plays playcount hours", "count weight"),
    "event_value": (),  # the share watched, the rating or the dwell, whichever the row's event needs
}
VAGUE_EVENT_HEADERS = "feedbacktype type"  # taken for the event only if nothing else says what the rows are
_VALUE_FIELDS = {"watch": "watch_ratio", "rating": "rating", "dwell": "dwell_seconds"}
_FINDERS: dict[str, FindClues] = {
    name: id_clues if name in IDS else time_clues if name == "timestamp" else number_clues
    for name in ALIASES
    if name != "event"
}


@dataclass(frozen=True)
class ReadingPlan:
    """How one file is read. `time_of_day` is a second column to join to the dates in `timestamp`."""

    input: Input
    survey: Survey
    headers: dict[str, str]  # by field
    time_of_day: str | None

    @property
    def is_timed(self) -> bool:
        return self.headers.get("timestamp") in self.survey.filled


class EventRows:
    """Reads the files of one load. What a cell shows about its column holds for all of them."""

    def __init__(self, settings: Settings, options: ReadOptions, parser: EventParser) -> None:
        self._settings, self._options, self._parser = settings, options, parser
        self.source = source = options.source_for(settings, "events")
        self.mapping = EventMapping(source, settings)
        self.has_paths = bool(source.preset or source.fields)  # and so is read exactly as a topic would be
        self._is_mapped = self.has_paths or bool(source.each)
        if self.has_paths:
            self.layout = Layout(dict.fromkeys(FIELDS, ()), IDS[:2], left=options.leave)
        else:
            preferred: dict[str, str] = dict(settings.events.fields.items())
            self.layout = Layout(ALIASES, IDS[:2], options.columns, preferred, options.leave)
        self._clues: dict[str, Signs] = {}

    def tables(self, one: Input, merges: list[Merge] | None = None) -> Iterator[Table]:
        """The file's rows or, with a mapping, their events. The merges that they ask for go to `merges`."""
        for table in read_tables(one, Layout({}, ()) if self._is_mapped else self.layout, self._options):
            yield self._mapped(table, [] if merges is None else merges) if self._is_mapped else table

    def _mapped(self, table: Table, merges: list[Merge]) -> Table:
        records, lines, faults = table.records(), table.lines.tolist(), table.faults
        events = self.mapping.events(records)
        for at, code, reason, _ in sorted(
            passed_over(events, [time.time()] * len(records), merges), key=itemgetter(0)
        ):
            if code == "ignored":
                faults.append(BadRow(lines[at], code, reason))
            else:
                faults.append(unusable(lines[at], reason, as_json(records[at]).decode())._replace(code=code))
        rows = [
            event if event.get("event") else {k: v for k, v in event.items() if k != "event"}
            for event in events.objects()
        ]
        return ObjectTable(rows, [lines[at] for at in events.positions], faults)

    def plan(self, one: Input, tables: Iterator[Table]) -> ReadingPlan:
        layout = self.layout
        vague = replace(layout, aliases={**layout.aliases, "event": (*ALIASES["event"], VAGUE_EVENT_HEADERS)})
        survey = Survey(tables, layout, _FINDERS)
        headers = survey.headers
        if not survey.first_rows and self._is_mapped:  # all were ignored, so there is nothing to match
            return ReadingPlan(one, survey, {}, None)
        if not (self.source.event or self.has_paths or layout.groups("rating", headers)):
            layout = vague
        times = next(iter(layout.groups("timestamp", headers)), [])
        clock = (
            next((header for header in headers if _is_time_of_day(header, survey)), None) if times else None
        )
        if clock and times != [clock] and plain(clock) not in map(plain, layout.left):
            headers = [header for header in headers if header != clock]
        else:
            clock = None
        found = matched(layout, headers, survey.first_rows)
        if any(
            ":" in str(cell) or len(str(cell)) > 18
            for cell in survey.samples.get(found.get("timestamp", ""), [])
        ):
            clock = None
        for name, header in found.items():
            known = self._clues.setdefault(name, Signs())
            known.cells = survey.clues.get(header, Signs()).cells | known.cells
        return ReadingPlan(one, survey, found, clock)

    def frame(self, table: Table, plan: ReadingPlan) -> tuple[pl.DataFrame, list[BadRow]]:
        """The rows in their wire types, and those that are left out.

        The frame also has each row's `line`, and in `written` the cells that have no wire form, as JSON.
        """
        options, lines = self._options, table.lines
        typed: dict[str, Any] = {}
        written: dict[int, dict[str, str]] = {}
        faults: dict[int, BadRow] = {}
        for name, header in plan.headers.items():
            column, clues = table.column(header), self._clues[name]
            if name == "event":
                typed[name] = as_text(column)
                continue
            if _FINDERS[name] is number_clues:
                clues = clues.or_those_of(
                    c for n, c in self._clues.items() if _FINDERS.get(n) is number_clues
                )
            if name == "timestamp" and plan.time_of_day:
                column = (
                    as_text(column).str.strip_suffix(" 00:00:00")
                    + " "
                    + as_text(table.column(plan.time_of_day))
                )
            typed[name], bad = clues.read(column, lines, partial(self._read, name))
            if name == "timestamp" and plan.is_timed:  # a blank must not count as now
                bad |= typed[name].is_null()
            for row, text in zip(bad.arg_true(), as_text(column.filter(bad)).fill_null(""), strict=True):
                if name in IDS:
                    reason = f"`{name}` must be text or an exact whole number"
                    faults.setdefault(row, unusable(int(lines[row]), reason, text))
                else:
                    written.setdefault(row, {})[name] = text
        events = self._events(typed.get("event"), plan, len(table))
        for row in (events == IGNORED).arg_true():
            theirs = typed["event"][row] if "event" in typed else self.source.event
            faults[row] = BadRow(int(lines[row]), "ignored", f"the event is {theirs!r}")
        notes = pl.Series(dtype=pl.String).extend_constant(None, len(table))
        notes.scatter(
            list(written), pl.Series([as_json(c).decode() for c in written.values()], dtype=pl.String)
        )
        frame = pl.DataFrame(typed | {"event": events, "line": lines, "written": notes})
        kept = np.ones(len(table), bool)
        kept[list(faults)] = False
        return self._in_our_units(frame.filter(kept), options), [*table.faults, *faults.values()]

    def _read(self, name: str, column: pl.Series, lines: np.ndarray) -> tuple[pl.Series, pl.Series]:
        if name in IDS:
            return as_ids(column, self._options.keep_ids)
        if name == "timestamp":
            return as_times(column, lines, self._options)
        if name in ("watch_ratio", "event_value") and self._options.watch_unit is WatchUnit.PERCENT:
            column = as_text(column).str.strip_chars_end("% ")  # or it would be divided twice
        return as_numbers(column, lines)

    def _events(self, column: pl.Series | None, plan: ReadingPlan, count: int) -> pl.Series:
        default = self.source.event or ("rating" if "rating" in plan.headers and column is None else None)
        column = pl.Series(dtype=pl.String).extend_constant(None, count) if column is None else column
        if self._is_mapped and plan.headers.get("event") == "event":  # the mapping has named them
            return column
        column = column.fill_null(default) if default else column
        names = {theirs: self.mapping.name(theirs) for theirs in column.drop_nulls().unique()}
        return column.replace(
            {theirs: IGNORED if ours is MERGE else ours for theirs, ours in names.items() if ours}
        )

    def is_kind(self, events: pl.Series, *names: str) -> pl.Series:
        """A mask of the events that are one of these built-in ones, in any spelling."""
        kinds = {BUILT_IN_KINDS[name] for name in names}
        spellings = [name for name in events.drop_nulls().unique() if self._parser.kind(name) in kinds]
        return events.is_in(spellings).fill_null(False)

    def _in_our_units(self, frame: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
        if "event_value" in frame:
            for event, name in _VALUE_FIELDS.items():
                if (needs := self.is_kind(frame["event"], event)).any():
                    value = pl.when(needs).then(pl.col("event_value"))
                    frame = frame.with_columns(
                        pl.coalesce(name, value).alias(name) if name in frame else value.alias(name)
                    )
            frame = frame.drop("event_value")
        if options.watch_unit is WatchUnit.PERCENT and "watch_ratio" in frame:
            frame = frame.with_columns(pl.col("watch_ratio") / 100)
        if options.rating_scale and "rating" in frame:
            (low, high), signals, rating = options.rating_scale, self._settings.signals, pl.col("rating")
            ours = signals.rating_min + (rating - low) / (high - low) * (
                signals.rating_max - signals.rating_min
            )
            ours = ours.clip(signals.rating_min, signals.rating_max)
            off_scale = pl.when(rating.is_not_null()).then(signals.rating_max + 1)
            frame = frame.with_columns(
                rating=pl.when(rating.is_between(low, high)).then(ours).otherwise(off_scale)
            )
        return frame


def _is_time_of_day(header: str, survey: Survey) -> bool:
    cells = survey.samples.get(header, [])
    clock = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?", re.IGNORECASE)
    is_named = plain(header) in ("time", "timeofday", "eventtime", "hour", "clock")
    return is_named and sum(bool(clock.fullmatch(str(cell))) for cell in cells) * 2 > len(cells)
