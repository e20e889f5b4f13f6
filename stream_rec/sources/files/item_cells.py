"""A catalogue's columns in their wire form. A cell that has none stays as written, to be refused by name."""

import ast
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
import polars as pl

from stream_rec.errors import StreamRecError
from stream_rec.sources.files.cells import as_text, no_value
from stream_rec.sources.files.options import ReadOptions
from stream_rec.sources.files.times import as_times
from stream_rec.sources.flags import TRUTH, said

# A cell that makes its column one of codes or phone numbers, though others in it may look like numbers.
_CODE = r"^0\d|^\+|\d{16}|\d\s+(\d{1,2}\b|\d{4})|^[\w-]*(\d[a-zA-Z]|[a-zA-Z]-?\d)[\w-]*$"
# A date that is not ISO 8601. With dots it needs a whole year, or it could be a version such as 1.2.10.
_SPELLED_DATE = (
    r"^(\d\d?/\d\d?/\d\d(\d\d)?|\d\d?[-.]\d\d?[-.](19|20)\d\d|(19|20)\d\d[/.]\d\d?[/.]\d\d?"
    r"|\d\d?[- ][[:alpha:]]{3,9}[- ,]+\d\d(\d\d)?|[[:alpha:]]{3,9} \d\d?,? \d{4})\b"
)


def flags(column: pl.Series, field: str) -> list[Any]:
    return [cell and said(cell, field) for cell in as_text(column)]


def texts(column: pl.Series) -> list[Any]:
    """A list of paragraphs is one text."""
    if column.dtype == pl.Object or column.dtype.is_nested():
        cells = ["\n".join(map(str, c)) or None if isinstance(c, list) else c for c in column.to_list()]
        column = pl.Series(cells, dtype=pl.Object)
    return as_text(column).str.normalize("NFC").to_list()


def unpacked(cell: Any) -> Any:
    """The array or object that a cell holds as JSON, or as pandas writes a list or dict; else the cell."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        try:
            return msgspec.json.decode(cell)
        except (msgspec.DecodeError, RecursionError):
            pass
        try:
            return ast.literal_eval(cell) if len(cell) < 100_000 and "'" in cell else cell
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            pass
    return cell


def tags(column: pl.Series, header: str) -> list[Any]:
    """Text is split at bars or, in a column that has none, at commas. RecBole's lists have spaces."""
    cells = [unpacked(cell) for cell in column.to_list()]
    has_bars = any("|" in cell for cell in cells if isinstance(cell, str))
    separator = "|" if has_bars else " " if header.endswith(":token_seq") else ","

    def of(cell: Any) -> Any:
        if isinstance(cell, str):
            # macOS writes an accent as a character of its own, which would make a second tag of that name.
            return [tag.strip() for tag in unicodedata.normalize("NFC", cell).split(separator) if tag.strip()]
        if isinstance(cell, list):  # perhaps of paths through a tree of categories, or of objects with a name
            flat = (tag for entry in cell for tag in (entry if isinstance(entry, list) else [entry]))
            return [tag.get("name", tag) if isinstance(tag, dict) else tag for tag in flat]
        return [cell] if isinstance(cell, int) else cell

    return [of(cell) for cell in cells]


def features(cell: Any) -> Any:
    cell = unpacked(cell)
    if isinstance(cell, dict):  # a Parquet struct has every row's names in every row
        return {name: value for name, value in cell.items() if value is not None}
    if isinstance(cell, str):
        pairs = [re.fullmatch(r"(.+)[:=]([^:=]+)", pair) for pair in cell.split("|")]
        if all(pairs):
            return {pair[1].strip(): _number(pair[2]) for pair in pairs if pair}
    return cell


def embedding(cell: Any) -> Any:
    cell = unpacked(cell)
    if not isinstance(cell, str):
        return cell
    numbers = cell.strip("[] \n")
    separator = r"\s*[|;]\s*|,?\s+" if re.search(r"[|;\s]", numbers) else ","
    return [_number(number) for number in re.split(separator, numbers)]


def _number(text: str) -> float | str:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return text


def attributes(
    column: pl.Series, read_numbers: Callable[[pl.Series], tuple[pl.Series, pl.Series]]
) -> tuple[list[Any], str]:
    """A column of text as what its cells are, and the name of that kind."""
    column = column.str.normalize("NFC")
    given = column.filter(~no_value(column))
    if not len(given):
        return column.to_list(), "text"
    # PostgreSQL writes t and f. In capitals, an F is more often a grade or a gender.
    if (
        given.str.to_lowercase().is_in(["true", "false", "yes", "no", "y", "n"]) | given.is_in(["t", "f"])
    ).all():
        return [TRUTH.get((cell or "").lower()) for cell in column], "true or false"
    if not given.str.contains(_CODE).any():
        with suppress(StreamRecError):  # such as for 1,234 alone, which stays as it is written
            signs = given.str.extract(r"(\p{Sc})").drop_nulls().n_unique()
            numbers, unread = read_numbers(column.str.replace(r"\p{Sc}", "") if signs == 1 else column)
            if unread.sum() * 2 < len(given):  # a few cells such as "on request" stay text
                cells = zip(numbers, unread, column, strict=True)
                return [text if bad else _whole(number) for number, bad, text in cells], "numbers"
    if given.str.starts_with("[").all():
        return [unpacked(cell) for cell in column], "lists"
    # Spaces around a bar are also found in headlines, so then the entries must be single words.
    words = given.str.contains(r"^[^\s|]+(\s*\|\s*[^\s|]+)*$").all() and given.str.contains(r"\|").any()
    if words or given.str.contains(r"\S\|\S").any():
        return [cell and [*filter(None, map(str.strip, cell.split("|")))] for cell in column], "lists"
    return column.to_list(), "text"


def dates(column: pl.Series, lines: np.ndarray, options: ReadOptions) -> tuple[list[Any], str] | None:
    """As `attributes`, for dates that must be put into ISO 8601 before a condition can compare them."""
    if not column.filter(~no_value(column)).head(100).str.contains(_SPELLED_DATE).any():
        return None
    try:
        seconds, unread = as_times(column, lines, replace(options, time_format=None))
    except StreamRecError:
        return column.to_list(), "text; --date-order reads it as dates"
    if unread.sum() >= seconds.count():
        return None
    moments = (seconds * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms", options.timezone))
    whole_days = (moments == moments.dt.truncate("1d")).all()
    written = moments.dt.to_string("%Y-%m-%d" if whole_days else "%Y-%m-%dT%H:%M:%S%:z")
    return column.zip_with(unread, written).to_list(), "dates"


def years_as_dates(column: pl.Series) -> pl.Series:
    """`1995` is that year's first day, and not a time in the first hour of 1970."""
    return column if column.dtype.is_temporal() else as_text(column).str.replace(r"^(\d{4})$", "${1}-01-01")


def _whole(number: float | None) -> float | None:
    return int(number) if number is not None and number.is_integer() and abs(number) < 2**53 else number


def typed_attribute(value: Any) -> Any:
    """Parquet's decimals become numbers, and its dates epoch seconds."""
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp()
    return float(value) if isinstance(value, Decimal) else value
