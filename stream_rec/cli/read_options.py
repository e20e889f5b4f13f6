"""The options of every command that reads a file."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_rec.cli.printable import printable
from stream_rec.cli.progress import progress
from stream_rec.settings import Settings
from stream_rec.sources.files.options import DateOrder, Quotes, ReadOptions, WatchUnit

if TYPE_CHECKING:
    from stream_rec.sources.files.catalogue import ItemFile
    from stream_rec.sources.files.inputs import Paths
    from stream_rec.sources.files.log import EventLog
    from stream_rec.sources.inspection.findings import Findings

_SHOWN_LAYOUTS = 5


def _option(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Reading the file")


def pairs_of(given: Sequence[str] | None, form: str = "FIELD=HEADER, such as item_id=sku") -> dict[str, str]:
    """A dict from values such as `user_id=customer`."""
    pairs = [pair.partition("=") for pair in given or ()]
    if not all(key.strip() and value.strip() for key, _, value in pairs):
        raise typer.BadParameter(f"write {form}")
    return {key.strip(): value.strip() for key, _, value in pairs}


def _scale(text: str) -> tuple[float, float]:
    with suppress(ValueError):
        low, high = map(float, text.split(":"))
        if -math.inf < low < high < math.inf:
            return low, high
    raise typer.BadParameter("write the lowest and the highest, such as 1:10", param_hint="--rating-scale")


def _read_options(
    column: Annotated[
        list[str] | None,
        _option("--column", metavar="FIELD=HEADER", help="The column that holds a field. Repeatable."),
    ] = None,
    leave: Annotated[
        list[str] | None, _option(metavar="HEADER", help="A column not to use. Repeatable.")
    ] = None,
    header: Annotated[
        str | None, _option(metavar="A,B,C", help="Column names, for a file with no header row.")
    ] = None,
    source: Annotated[str | None, _option(metavar="NAME", help="Use this mapping from the settings.")] = None,
    preset: Annotated[
        str | None, _option(metavar="NAME", help="segment, ga4, snowplow, cloudevents or debezium.")
    ] = None,
    each: Annotated[
        str | None, _option(metavar="PATH", help="An array with an event in each element.")
    ] = None,
    event: Annotated[str | None, _option(metavar="NAME", help="The event of rows that name none.")] = None,
    name: Annotated[
        list[str] | None, _option(metavar="THEIRS=OURS", help="Our name for an event. Repeatable.")
    ] = None,
    ignore: Annotated[
        list[str] | None, _option(metavar="NAME", help="An event to pass over. Repeatable.")
    ] = None,
    rating_scale: Annotated[str | None, _option(metavar="LOW:HIGH", help="The scale of the ratings.")] = None,
    watch_unit: Annotated[WatchUnit | None, _option(help="What the numbers in watch_ratio are.")] = None,
    keep_ids: Annotated[
        bool, _option("--keep-ids", help="Take ids such as 17.0 or 'A1 B2' as written.")
    ] = False,
    partial: Annotated[
        bool, _option("--partial", help="Reject unknown events and off-scale ratings, and load the rest.")
    ] = False,
    encoding: Annotated[str, _option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8",
    quotes: Annotated[Quotes | None, _option(help="How a quote is written in a quoted cell.")] = None,
    sheet: Annotated[str | None, _option(metavar="NAME", help="The sheet of a workbook.")] = None,
    date_order: Annotated[DateOrder | None, _option(help="How to read 01/02/2024.")] = None,
    time_format: Annotated[
        str | None, _option(metavar="FORMAT", help="A strftime pattern, 'epoch' or 'spreadsheet'.")
    ] = None,
    timezone: Annotated[str, _option(metavar="ZONE", help="The zone of times without an offset.")] = "UTC",
) -> ReadOptions:
    return ReadOptions(
        columns=pairs_of(column),
        header=[cell.strip() for cell in header.split(",")] if header else (),
        event=event,
        encoding=encoding,
        date_order=date_order,
        time_format=time_format,
        timezone=timezone,
        leave=leave or (),
        quotes=quotes,
        sheet=sheet,
        source=source,
        preset=preset,
        each=each,
        names=pairs_of(name, "THEIRS=OURS, such as tap=click"),
        ignore=ignore or (),
        rating_scale=_scale(rating_scale) if rating_scale else None,
        watch_unit=watch_unit,
        keep_ids=keep_ids,
        partial=partial,
    )


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a typer command the file options in place of its `read_options: ReadOptions` parameter."""
    flags = inspect.signature(_read_options).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        read_options = _read_options(**{name: arguments.pop(name) for name in flags})
        command(**arguments, read_options=read_options)

    own = inspect.signature(command, eval_str=True).parameters
    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in {**own, **flags}.items()
        if name != "read_options"
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def read_log(paths: "Paths", settings: Settings, options: ReadOptions, offline: bool = False) -> "EventLog":
    """`read_events`, with a progress bar and a report on standard error."""
    from stream_rec.sources.files import read_events

    with progress("Checking") as report:
        log = read_events(paths, settings, options, report.step, offline=offline)
    _tell(log)
    if log.advice:
        typer.echo(printable(f"To load the rest, note that {log.advice}"), err=True)
    return log


def read_catalogue(paths: "Paths", settings: Settings, options: ReadOptions) -> "ItemFile":
    """`read_items`, likewise."""
    from stream_rec.sources.files import read_items

    with progress("Reading"):
        catalogue = read_items(paths, options, settings)
    _tell(catalogue)
    return catalogue


def report_lines(read: "EventLog | ItemFile | Findings") -> Iterator[str]:
    """Which columns were used and left, and why rows were rejected or ignored."""
    for usage, name in list(read.usages.items())[:_SHOWN_LAYOUTS]:
        yield from [f"In {name}:"] if len(read.usages) > 1 else []
        yield from usage.lines()
    yield from read.rejected.lines()


def _tell(read: "EventLog | ItemFile") -> None:
    for line in report_lines(read):
        typer.echo(printable(line), err=True)
