"""What to ask the user before a log is loaded, because a guess could misread all of it."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from datetime import date
from typing import Any

import polars as pl

from stream_rec.schema.events import EventParser
from stream_rec.settings import Settings
from stream_rec.sources.files.event_rows import ReadingPlan
from stream_rec.sources.files.options import ReadOptions
from stream_rec.sources.headers import plain

_SHOWN_NAMES = 20
_COUNTED_NAMES = 1000
_STRAY_SHARE = 0.05  # up to which unknown names are bad rows, and not another vocabulary
_DATE = re.compile(
    r"\b(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}"
    r"|\d\d?[- ][a-z]{3,9}[- ,]+(\d\d){1,2}|[a-z]{3,9} \d\d?,? \d{4})(\b|T)",
    re.IGNORECASE,
)
_EPOCH = re.compile(r"(9|1\d|20)\d{8}(\d{3}){0,3}([.,]\d+)?|(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?")
_TIME_HEADER = re.compile(r"time|date|stamp|epoch|when|^day$|^dt$|(ed|[\W_])(at|on|ts)$", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?[\d.,]+ ?%?")
_ID_LIST = re.compile(r"\[.*\]|[^\s|,;]*\d[^\s|,;]*([\s|,;]+[^\s|,;]*\d[^\s|,;]*)+")
_RATING_HEADER = re.compile(r"rating|stars|overall|^rate$")
_SCORE_HEADER = re.compile(r"score|value|grade")
_WATCH_HEADER = re.compile(r"ratio|progress|percent|pct|complet|watch|played|playtime|position|value")


def looks_like_times(header: str, cells: list[Any]) -> bool:
    """Dates under any header. Numbers can be anything, so they need a time's size or a time's header."""

    def is_time(cell: Any) -> bool:
        text = str(cell)
        if isinstance(cell, date) or (len(text) <= 50 and "//" not in text and _DATE.search(text)):
            return True
        if _TIME_HEADER.search(header):
            return bool(
                _EPOCH.fullmatch(text) or re.fullmatch(r"[345]\d{4}[.,]\d+|\D*\d.*\d\d[:h]\d\d.*", text)
            )
        return bool(_EPOCH.fullmatch(text)) and not plain(header).endswith(("id", "no", "number", "code"))

    return sum(map(is_time, cells)) * 2 > len(cells)


def _mostly(pattern: re.Pattern[str], cells: list[Any]) -> bool:
    return sum(bool(pattern.fullmatch(str(cell)[:1000])) for cell in cells) * 2 > len(cells)


class Questions:
    """Is shown the rows as they are read, and then says what does not fit."""

    def __init__(self, settings: Settings, options: ReadOptions, parser: EventParser) -> None:
        self._settings, self._options, self._parser = settings, options, parser
        self.unknown_names: Counter[str] = Counter()
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def note(self, what: str, mask: pl.Series, frame: pl.DataFrame, column: str | None = None) -> None:
        """Count some rows, and remember the first one's line and cell."""
        if count := int(mask.sum()):
            self._counts[what] += count
            row = frame.row(mask.fill_null(False).arg_true()[0], named=True)
            self._first.setdefault(what, f"line {row['line']}" + (f" has {row[column]}" if column else ""))

    def note_unknown(self, name: str) -> None:
        is_counted = name in self.unknown_names or len(self.unknown_names) < _COUNTED_NAMES
        self.unknown_names[name if is_counted else "..."] += 1

    def about_columns(self, plan: ReadingPlan, default_event: str | None) -> Iterator[str]:
        """Those that need only the first pass."""
        headers, unused = plan.headers, self._unused(plan)
        if not plan.is_timed:
            for header, cells in unused.items():
                if looks_like_times(header, cells):
                    yield use_or_leave(
                        header, "timestamp", "holds times, and without them every event is now"
                    )
                    break
        if "event" not in headers:
            for header, cells in unused.items():
                kinds = {self._parser.kind(cell) if isinstance(cell, str) else None for cell in cells}
                if None not in kinds and kinds != {self._parser.kind(default_event or "rating")}:
                    yield use_or_leave(header, "event", "holds names of events")
            if "rating" not in headers:
                yield from _numbers_under(_RATING_HEADER, unused, "rating", "may hold ratings")
                if not default_event:
                    yield (
                        "there is no event column. Say what the rows are, such as --event click, "
                        "or name the column with --column event=HEADER."
                    )
        items = plan.survey.samples.get(headers["item_id"], [])
        lists = [
            cell for cell in items if isinstance(cell, str) and _ID_LIST.fullmatch(cell[:1000].strip(" |,;"))
        ]
        if len(lists) * 4 > len(items) and not self._options.keep_ids:
            yield (
                f"the column {headers['item_id']!r} seems to hold several ids in a cell, "
                f"such as {lists[0]!r:.60}. "
                f"Give --each {headers['item_id']} for an event from each, or --keep-ids if that is one id."
            )

    def about_rows(self, plans: list[ReadingPlan], rows: int) -> Iterator[str]:
        counts, first, options = self._counts, self._first, self._options
        for plan in plans:
            unused, fields = self._unused(plan), plan.headers.keys()
            if counts["rating"] and not fields & {"rating", "event_value"}:
                either = re.compile(f"{_RATING_HEADER.pattern}|{_SCORE_HEADER.pattern}")
                yield from _numbers_under(either, unused, "rating", "may hold ratings")
            if counts["watch"] and not fields & {"watch_ratio", "watched_seconds", "event_value"}:
                why = "may say how much was watched, as a share or as watched_seconds and duration_seconds"
                yield from _numbers_under(_WATCH_HEADER, unused, "watch_ratio", why)
        if counts["large share"] * 2 > counts["share"] and not options.watch_unit:
            yield (
                f"most shares watched are far above 1 ({first['large share']}). Give --watch-unit percent if "
                "they are percentages, or --watch-unit share if they are replays, which count as complete."
            )
        if options.partial:
            return
        if counts["unread time"] * 2 > counts["time"]:
            yield (
                f"most times cannot be read ({first['unread time']}). "
                "Give their pattern, such as --time-format '%d.%m.%Y %H:%M'."
            )
        if counts["off the scale"]:
            signals = self._settings.signals
            low, high = options.rating_scale or (signals.rating_min, signals.rating_max)
            yield (
                f"{counts['off the scale']:,} ratings are off the scale of {low:g} to {high:g}, the first on "
                f"{first['off the scale']}. Give the file's scale, such as --rating-scale 0:10, or set "
                "signals.rating_min and rating_max. --partial loads the other rows."
            )
        unknown = self.unknown_names.total()
        if unknown > rows * _STRAY_SHARE and unknown > 1:
            yield f"{self.about_names()} --partial rejects their rows and loads the others."

    def about_names(self) -> str | None:
        if not self.unknown_names:
            return None
        names = self.unknown_names.most_common(_SHOWN_NAMES)
        listed, name = ", ".join(f"{name!r:.60} ({count:,})" for name, count in names), names[0][0][:60]
        return (
            f"these event names are unknown: {listed}. Map each to one of ours, with --name "
            f"{shlex.quote(f'{name}=click')} or in events.names, or give it a weight of its own in "
            f"signals.weights. --ignore {shlex.quote(name)} passes over one."
        )

    def _unused(self, plan: ReadingPlan) -> dict[str, list[Any]]:
        taken = {
            plain(header) for header in (*plan.headers.values(), plan.time_of_day or "", *self._options.leave)
        }
        return {header: cells for header, cells in plan.survey.samples.items() if plain(header) not in taken}


def _numbers_under(
    header: re.Pattern[str], unused: dict[str, list[Any]], field: str, why: str
) -> Iterator[str]:
    for name, cells in unused.items():
        if header.search(plain(name)) and _mostly(_NUMBER, cells):
            yield use_or_leave(name, field, why)
            return


def use_or_leave(header: str, field: str, why: str) -> str:
    return (
        f"the column {header!r} {why}. Use it with --column {shlex.quote(f'{field}={header}')}, "
        f"or give --leave {shlex.quote(header)}."
    )
