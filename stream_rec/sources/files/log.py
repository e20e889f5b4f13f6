"""An event log from files. Rows become wire events, and `EventParser` alone judges them.

Files are read twice, a part at a time: first for their headers and conventions, then for their rows, which
are sorted on disk. So memory does not grow with the log, and nothing is loaded before all of it has fitted.
"""

import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import msgspec
import polars as pl

from stream_rec.errors import StreamRecError
from stream_rec.schema.changes import Merge
from stream_rec.schema.events import EventParser
from stream_rec.settings import Settings
from stream_rec.sources.ahead import ahead
from stream_rec.sources.files.event_log import SPOOLED_FIELDS, EventLog
from stream_rec.sources.files.event_rows import FIELDS, EventRows, ReadingPlan
from stream_rec.sources.files.inputs import Paths, opened
from stream_rec.sources.files.options import ReadOptions
from stream_rec.sources.files.questions import Questions
from stream_rec.sources.files.table import BadRow, as_json
from stream_rec.sources.files.timeless import REVERSIBLE, Timeless
from stream_rec.sources.files.usage import Usage
from stream_rec.sources.headers import plain

# Is told the step, the rows done in it, and how many it has if that is known.
OnProgress = Callable[[str, int, int | None], None]

_UNHURRIED_MICROS = 11_000_000  # slower than any pace or rhythm that marks a bot
_MOMENT_MICROS = 300_000  # too short for anyone's events to count as a bot's many acts
_LARGE_SHARE = 2


def read_events(
    paths: Paths,
    settings: Settings,
    options: ReadOptions | None = None,
    on_progress: OnProgress = lambda step, done, total: None,
    *,
    offline: bool = False,
    preview: bool = False,
) -> EventLog:
    """Read a log from files or folders; `-` is standard input.

    A bad row is reported and costs no other. A log that cannot be read, could be read in two ways, or does
    not fit the settings as a whole raises StreamRecError.

    Rows without times are dated now, in order, and so after those of any earlier load. `offline`
    spreads them over the past instead. A `preview` reads only the start, and leaves `questions` in the log.
    """
    options, began = options or ReadOptions(), time.time_ns() // 1000
    parser = EventParser(settings)
    rows, questions = EventRows(settings, options, parser), Questions(settings, options, parser)
    most_tables = 1 if preview else None
    with opened(paths) as inputs:
        inputs = inputs[:most_tables]
        log, plans, done = EventLog([one.name for one in inputs]), list[ReadingPlan](), 0
        for one in inputs:
            with one.naming():
                tables = _counted(ahead(islice(rows.tables(one), most_tables)), done, on_progress)
                plans.append(plan := rows.plan(one, tables))
                if plan.headers:
                    log.usages.setdefault(_usage(plan, rows), one.name)
                    log.questions += questions.about_columns(plan, rows.source.event)
                if log.questions and not preview:
                    raise StreamRecError(" Also, ".join(log.questions))
            done += plan.survey.rows
        _check_alike(plans)

        judge, timeless, total, done, row = _Judge(log, parser, rows, questions), Timeless(), done, 0, 0
        for number, plan in enumerate(plans):
            with plan.input.naming():
                for size, frame, faults, merges in ahead(islice(_parts(rows, plan), most_tables)):
                    log.add_merges(merges)
                    log.rejected.add(number, faults)
                    done += size
                    if frame is None:
                        continue
                    frame = frame.with_columns(file=number, row=pl.int_range(row, row + pl.len()))
                    row += frame.height
                    if plan.is_timed:
                        judge(frame)
                    else:
                        timeless.add(frame, rows.is_kind(frame["event"], *REVERSIBLE), plan.survey.digest)
                    on_progress("Reading", done, total)
    step = min(_UNHURRIED_MICROS, began / 2 / (row + 1)) if offline else min(1, _MOMENT_MICROS / (row + 1))
    for frame in timeless.frames(began - int(row * step) if offline else began, step):
        judge(frame)
        on_progress("Ordering", len(log), row)
    log.questions += dict.fromkeys(questions.about_rows(plans, len(log)))
    log.unknown_names, log.advice = questions.unknown_names, questions.about_names()
    if log.questions and not preview:
        name = inputs[0].name if len(inputs) == 1 else f"{inputs[0].name} and {len(inputs) - 1:,} more"
        raise StreamRecError(f"{name}: {' Also, '.join(log.questions)}")
    return log


def _parts(
    rows: EventRows, plan: ReadingPlan
) -> Iterator[tuple[int, pl.DataFrame | None, list[BadRow], list[Merge]]]:
    """For each part of a file: the number of its rows, their frame, those left out of it, and its merges."""
    merges: list[Merge] = []
    for table in rows.tables(plan.input, merges):
        frame, faults = rows.frame(table, plan) if len(table) else (None, table.faults)
        yield len(table) + len(table.faults), frame, faults, merges.copy()
        merges.clear()


def _counted(tables: Iterator[Any], done: int, on_progress: OnProgress) -> Iterator[Any]:
    for table in tables:
        yield table
        done += len(table)
        on_progress("Checking", done, None)


def _check_alike(plans: list[ReadingPlan]) -> None:
    kinds = {plan.is_timed: plan.input.name for plan in plans if plan.survey.first_rows}
    if len(kinds) > 1:
        raise StreamRecError(f"{kinds[True]} has times and {kinds[False]} has none. Load them apart.")


def _usage(plan: ReadingPlan, rows: EventRows) -> Usage:
    used = dict(plan.headers)
    taken = {plain(header) for header in (*used.values(), plan.time_of_day or "")}
    if plan.time_of_day:
        used["timestamp"] += f" and {plan.time_of_day}"
    if rows.has_paths:
        used = {field: " or ".join(rows.mapping.paths[field][:-1] or [field]) for field in used}
        taken |= {plain(path.split(".")[0]) for field in used for path in rows.mapping.paths[field]}
    if each := rows.mapping.each:
        used["one event"] = f"each of {each}"
        taken.add(plain(each.split(".")[0]))
    taken |= {plain(header.split(".")[0]) for header in plan.headers.values()}
    return Usage(tuple(used.items()), tuple(h for h in plan.survey.headers if plain(h) not in taken))


class _Judge:
    """Parses frames of wire fields, and puts each row among the log's valid or rejected ones."""

    def __init__(self, log: EventLog, parser: EventParser, rows: EventRows, questions: Questions) -> None:
        self._log, self._parser, self._rows, self._questions = log, parser, rows, questions

    def __call__(self, frame: pl.DataFrame) -> None:
        wire = frame.select(name for name in FIELDS if name in frame)
        columns = {column.name: column.to_list() for column in wire}
        # A cell that could not be read goes to the parser as it was written.
        odd = frame["written"].is_not_null().arg_true()
        for row, written in zip(odd, frame["written"][odd], strict=True):
            for name, cell in msgspec.json.decode(written).items():
                if name not in columns:
                    columns[name] = [None] * frame.height
                columns[name][row] = cell
        batch, refused = self._parser.parse_columns(columns, frame.height)
        parsed = {"key": batch.times, "kind": batch.kinds, "value": batch.values, "amount": batch.quantities}
        kept = frame[batch.positions].select("row", *(name for name in SPOOLED_FIELDS if name in frame))
        self._log.valid.add(kept.hstack(pl.DataFrame(parsed | {"hash": batch.id_hashes})))

        bad = [one.position for one in refused]
        by_file: dict[int, list[BadRow]] = {}
        places = frame[bad].select("file", "line").iter_rows()
        for one, (file, line) in zip(refused, places, strict=True):
            record = {name: cell for name in columns if (cell := columns[name][one.position]) is not None}
            field = one.reason.rpartition("`$.")[2].removesuffix("`")  # where the parser met a wrong type
            reason = (
                f"`{field}` is {record[field]!r:.60}, which is not a number"
                if field in record
                else one.reason
            )
            by_file.setdefault(file, []).append(BadRow(line, one.code, reason, as_json(record)))
            if one.code == "unknown_event":
                self._questions.note_unknown(record["event"])
        for file, rows in by_file.items():
            self._log.rejected.add(file, rows)
        self._note(frame, frame[[one.position for one in refused if one.reason.startswith("`rating`")]])

    def _note(self, frame: pl.DataFrame, bad_ratings: pl.DataFrame) -> None:
        note, watches = self._questions.note, self._rows.is_kind(frame["event"], "watch")
        note("watch", watches, frame)
        note("rating", self._rows.is_kind(frame["event"], "rating"), frame)
        unread = frame["written"].str.contains(r'"timestamp":"[^"]').fill_null(False)
        note("time", frame["timestamp"].is_not_null() | unread, frame)
        note("unread time", unread, frame, "written")
        if "watch_ratio" in frame:
            note("share", watches & (frame["watch_ratio"] > 0), frame)
            note("large share", watches & (frame["watch_ratio"] > _LARGE_SHARE), frame, "watch_ratio")
        if "rating" in frame:
            note("off the scale", bad_ratings["rating"].is_not_null(), bad_ratings)
