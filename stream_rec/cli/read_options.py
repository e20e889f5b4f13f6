"""The options of every command that reads a file."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_rec.sources.files.options import DateOrder, ReadOptions

if TYPE_CHECKING:
    from stream_rec.sources.files.table import BadRow

_SHOWN_REJECTIONS = 5


def _option(*names: str, metavar: str | None = None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Reading the file")


def column_map(given: Sequence[str] | None) -> dict[str, str]:
    """Each field's header, from values such as `user_id=customer`."""
    pairs = [pair.partition("=") for pair in given or ()]
    if not all(field.strip() and header.strip() for field, _, header in pairs):
        raise typer.BadParameter("name a column as FIELD=HEADER, such as item_id=sku")
    return {field.strip(): header.strip() for field, _, header in pairs}


def _read_options(
    column: Annotated[
        list[str] | None,
        _option("--column", metavar="FIELD=HEADER", help="The column that holds a field. Repeatable."),
    ] = None,
    header: Annotated[
        str | None, _option(metavar="A,B,C", help="Column names, for a file with no header row.")
    ] = None,
    event: Annotated[str | None, _option(metavar="NAME", help="The event of rows that name none.")] = None,
    encoding: Annotated[str, _option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8",
    date_order: Annotated[DateOrder | None, _option(help="How to read 01/02/2024.")] = None,
    time_format: Annotated[
        str | None, _option(metavar="FORMAT", help="A strftime pattern, 'epoch' or 'spreadsheet'.")
    ] = None,
    timezone: Annotated[str, _option(metavar="ZONE", help="The zone of times without an offset.")] = "UTC",
) -> ReadOptions:
    names = [name.strip() for name in header.split(",")] if header else []
    return ReadOptions(column_map(column), names, event, encoding, date_order, time_format, timezone)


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


def report_rejections(rejections: Sequence["BadRow"]) -> None:
    """Say on standard error why rows were rejected: each reason once, with the first line that has it."""
    lines: dict[str, list[int]] = {}
    for row in rejections:
        lines.setdefault(row.reason, []).append(row.line)
    for reason, (first, *others) in list(lines.items())[:_SHOWN_REJECTIONS]:
        typer.echo(
            f"Rejected line {first}{f' and {len(others):,} more' if others else ''}: {reason}", err=True
        )
    if unshown := sum(map(len, list(lines.values())[_SHOWN_REJECTIONS:])):
        typer.echo(f"Rejected {unshown:,} more rows for other reasons.", err=True)
