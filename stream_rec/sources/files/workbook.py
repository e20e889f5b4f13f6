"""A workbook's table, by way of CSV, so that titles, blank rows and headers are treated as in any file."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from stream_rec.errors import StreamRecError
from stream_rec.sources.files.columns import Layout
from stream_rec.sources.files.delimited import HEADER_WITHIN_LINES, read_delimited
from stream_rec.sources.files.inputs import Input
from stream_rec.sources.files.options import Quotes, ReadOptions
from stream_rec.sources.files.table import Table

_EXACT_NUMBERS = 2**53
_TIME_ALONE = r"^1899-12-3[01] (\d\d:)"  # a time of day is stored as one on the calendar's day 0
_DATE_AND_TIME = r"^\d{4}-\d\d-\d\d[ T](\d\d:.*)"
_OPEN_DOCUMENT = b"vnd.oasis.opendocument"  # an ods file begins with its type, uncompressed


def read_workbook(one: Input, layout: Layout, options: ReadOptions) -> Iterator[Table]:
    """The sheet that `options` name, or else the only visible one that has the columns needed."""
    import fastexcel

    with one.open() as stream:
        data = stream.read()
    try:
        book = fastexcel.read_excel(data)
        name = _chosen_sheet(book, layout, options.sheet)
        cells = _cells(book, name, _OPEN_DOCUMENT in data[:200]) if name else pl.DataFrame()
    except fastexcel.FastExcelError as error:
        raise StreamRecError(f"the workbook cannot be read ({str(error).splitlines()[0]}).") from error
    text = cells.write_csv(include_header=False).replace("\r\n", "\n").replace("\r", "\n")
    return read_delimited(iter([text]), layout, replace(options, quotes=Quotes.DOUBLE))


def _sheet(book: Any, name: str, dtype: str, rows: int | None = None) -> Any:
    return book.load_sheet(name, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype)


def _chosen_sheet(book: Any, layout: Layout, name: str | None) -> str | None:
    """None if all are empty."""
    if name and name not in book.sheet_names:
        raise StreamRecError(f"there is no sheet {name!r}, only {', '.join(book.sheet_names)}.")
    if name or len(book.sheet_names) == 1:
        return name or book.sheet_names[0]
    tops = (_sheet(book, name, "string", HEADER_WITHIN_LINES) for name in book.sheet_names)
    filled = [top for top in tops if top.total_height and top.visible == "visible"]
    fitting = [
        top for top in filled if any(not layout.missing(row) for row in top.to_polars().fill_null("").rows())
    ]
    names = [top.name for top in fitting or filled]
    if len(names) > 1:
        raise StreamRecError(f"choose one of the sheets {', '.join(names)} with --sheet.")
    return next(iter(names), None)


def _cells(book: Any, name: str, is_ods: bool) -> pl.DataFrame:
    """As text, much as a spreadsheet shows them. Reading a sheet as another type gives only such cells."""
    cells = _sheet(book, name, "string").to_polars()
    if is_ods and any(column.has_nulls() for column in cells):  # its times of day have no text
        times = _sheet(book, name, "duration").to_polars()
        cells = cells.with_columns(column.fill_null(_clock(times[column.name])) for column in cells)
    if any(column.str.contains(r"^\d{16,}$").any() for column in cells):
        numbers = _sheet(book, name, "boolean").to_polars()
        cells = cells.with_columns(_marked_rounded(column, numbers[column.name]) for column in cells)
    return cells.with_columns(map(_dates_or_times, cells))


def _clock(durations: pl.Series) -> pl.Series:
    seconds = durations.dt.total_seconds()
    hours, minutes, rest = (
        part.cast(pl.String).str.zfill(2) for part in (seconds // 3600, seconds // 60 % 60, seconds % 60)
    )
    return hours + ":" + minutes + ":" + rest


def _marked_rounded(column: pl.Series, as_boolean: pl.Series) -> pl.Series:
    """A number too long to be exact gets an exponent, so that it is not taken for an id. Text stays."""
    numbers = column.cast(pl.Float64, strict=False)
    rows = (as_boolean.is_not_null() & (numbers >= _EXACT_NUMBERS)).arg_true()
    return column.scatter(rows, pl.Series([f"{number:.16E}" for number in numbers[rows]], dtype=pl.String))


def _dates_or_times(column: pl.Series) -> pl.Series:
    """Every such cell comes with a date and a time. Drop the one that the column does not really have."""
    column = column.str.replace(_TIME_ALONE, "${1}")
    if (column.str.extract(_DATE_AND_TIME) == "00:00:00").all():
        return column.str.replace(r"^(\d{4}-\d\d-\d\d)[ T]00:00:00$", "${1}")
    return column
