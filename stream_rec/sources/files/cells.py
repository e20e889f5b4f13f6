"""Columns of cells as text, ids or numbers.

Each function also says which cells it could not read. It raises only where a cell could be read in two ways.
What a cell means can depend on the column's other cells, such as one that shows a comma to be decimal. For
a column that is read in parts, the `*_clues` functions find those cells, to be read with every part.
"""

import json
from typing import Any

import numpy as np
import polars as pl

from stream_rec.errors import StreamRecError

# How R, pandas, SQL dumps and people write "no value". Never applied to ids: NA is a country.
_NO_VALUE = ["", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-"]
_EXACT_FLOATS: dict[type, int] = {pl.Float32: 2**24, pl.Float64: 2**53}
_COMMA_GROUPS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"
_POINT_GROUPS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$"
_DECIMAL_COMMA = r"^[+-]?(\d*|[\d.]+),\d+([eE][+-]?\d+)?$"
_DECIMAL_POINT = r"^[+-]?(\d*|[\d,]+)\.\d+([eE][+-]?\d+)?$"
_FRACTION = r"^\d+\.(\d\d+|[1-9])$"
_ROUNDED = r"^\d[.,]\d+E\+\d\d$"  # what a spreadsheet leaves of a long number
_ONE_GROUP = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def as_text(column: pl.Series) -> pl.Series:
    """Any column as text. Nested values become JSON."""
    if column.dtype == pl.Object or column.dtype.is_nested() or column.dtype == pl.Binary:
        return pl.Series([_text(value) for value in column.to_list()], dtype=pl.String)
    return column.cast(pl.String)


def _text(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if type(value) in (int, float):
        return str(value)
    return value if value is None or isinstance(value, str) else json.dumps(value, default=str)


def as_ids(column: pl.Series, keep: bool = False) -> tuple[pl.Series, pl.Series]:
    """Text as written, and a mask of the cells that are neither text nor an exact whole number.

    pandas saves an integer column with a gap as floats, so a whole float passes while it is exact. In text
    `17.0` becomes `17`, unless `keep` is set or the column has ids such as `17.5`.
    """
    if column.dtype.is_float():
        limit = _EXACT_FLOATS.get(column.dtype.base_type(), 0)
        exact = (column == column.floor()) & (column.abs() < limit)
        ids = pl.select(pl.when(exact).then(column.cast(pl.Int64, strict=False).cast(pl.String))).to_series()
    elif column.dtype.is_decimal():  # as a database's NUMERIC, which adds its zeros to every number
        ids = as_text(column).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "${1}")
    elif column.dtype == pl.Object:
        ids = pl.Series([_id(value) for value in column.to_list()], dtype=pl.String)
    elif column.dtype == pl.Boolean or column.dtype.is_nested():
        ids = pl.Series(dtype=pl.String).extend_constant(None, len(column))
    else:
        ids = as_text(column)
        if not keep and ids.str.contains_any([".", ","]).any():
            ids = ids.set(ids.str.contains(_ROUNDED).fill_null(False), None)
            ids = ids if ids.str.contains(_FRACTION).any() else ids.str.replace(r"^(\d+)\.0$", "${1}")
    return ids, ids.is_null() & column.is_not_null()


def _id(value: Any) -> str | None:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value) if type(value) in (str, int) else None


def id_clues(text: pl.Series) -> list[pl.Series]:
    """A mask for each thing that a cell can show about its column."""
    return [text.str.contains(_FRACTION)]


def number_clues(text: pl.Series) -> list[pl.Series]:
    text = _tidied(text).str.strip_suffix("%") if text.str.contains(r"[^\d.]").any() else text
    certain = ~text.str.contains(_ONE_GROUP)
    return [certain & text.str.contains(_DECIMAL_COMMA), certain & text.str.contains(_DECIMAL_POINT)]


def no_value(text: pl.Series) -> pl.Series:
    """A mask of the cells that are empty or say so."""
    return text.str.strip_chars().str.to_lowercase().is_in(_NO_VALUE).fill_null(True)


def as_numbers(column: pl.Series, lines: np.ndarray) -> tuple[pl.Series, pl.Series]:
    """Finite floats or nulls, and a mask of the cells that hold something else.

    Decimal commas, thousands separators and percentages are understood.
    """
    text = as_text(column)
    numbers = text.cast(pl.Float64, strict=False).fill_nan(None)
    unread = numbers.is_null() & text.is_not_null()
    if unread.any():
        numbers = _spelled_numbers(text, lines)
        unread = numbers.is_null() & ~no_value(text)
    infinite = numbers.is_infinite().fill_null(False)
    return numbers.set(infinite, None), unread | infinite


def _tidied(text: pl.Series) -> pl.Series:
    text = text.str.normalize("NFKC").str.replace_all(r"[\s']", "").str.replace("\u2212", "-")
    return text.str.replace(r"^\((.+)\)$|^([\d.,]+)-$", "-${1}${2}")  # an accountant's (3) and 3-


def _spelled_numbers(text: pl.Series, lines: np.ndarray) -> pl.Series:
    comma_is_decimal, point_is_decimal = (clue.any() for clue in number_clues(text))
    text = _tidied(text)
    percent = text.str.ends_with("%")
    text = text.str.strip_suffix("%")
    # 1,234 and 1.234 mean what the column's other cells say that the separator means.
    doubtful = text.str.contains(_ONE_GROUP).fill_null(False)
    if comma_is_decimal == point_is_decimal:
        if not comma_is_decimal:
            doubtful = doubtful & text.str.contains(",", literal=True).fill_null(False)
        if doubtful.any():
            row = doubtful.arg_true()[0]
            raise StreamRecError(
                f"line {lines[row]}: {text[row]!r} could be a decimal or a number of thousands. "
                "Write numbers without thousands separators and with a decimal point."
            )
    groups, separator = (_POINT_GROUPS, ".") if comma_is_decimal else (_COMMA_GROUPS, ",")
    cell = pl.lit(text)
    ungrouped = pl.when(cell.str.contains(groups)).then(cell.str.replace_all(separator, "", literal=True))
    number = ungrouped.otherwise(cell).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return pl.select(pl.when(percent).then(number / 100).otherwise(number).fill_nan(None)).to_series()
