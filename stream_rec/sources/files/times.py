"""A column of times, however they are spelled, as epoch numbers."""

from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl

from stream_rec.errors import StreamRecError
from stream_rec.schema.events import RECORD_ERRORS, epoch_seconds
from stream_rec.sources.files.cells import as_numbers, as_text, no_value
from stream_rec.sources.files.options import DateOrder, ReadOptions

_ISO = "%Y-%m-%dT%H:%M:%S%.f"
_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<date>[^:]+?)"
    r"(?:(?:T|,? +(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>Z|UTC|GMT)?"
    r"(?:(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?(?: \(?[a-z ]+\)?)?)?)?$"
)
# Dates are matched with a space for each run of punctuation. The patterns keep %Y from taking two digits.
_PUNCTUATION = r"[-./, ]+"
_DATES = {
    r"^\d{4} \d": "%Y %m %d",
    r"^\d\d? [[:alpha:]]+ \d{4}$": "%d %B %Y",
    r"^\d\d? [[:alpha:]]+ \d\d$": "%d %B %y",
    r"^[[:alpha:]]+ \d\d? \d{4}$": "%B %d %Y",
}
_YEAR_LAST = r"^(\d\d?) (\d\d?) (?:\d\d){1,2}$"
_DIGITS_ONLY = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SERIAL_DAYS = (30_000, 60_000)  # 1982 to 2064 in a spreadsheet; the first hours of 1970 as epoch seconds
_SERIAL_OF_1970 = 25_569


def as_times(column: pl.Series, lines: np.ndarray, options: ReadOptions) -> tuple[pl.Series, pl.Series]:
    """Epoch numbers or nulls, and a mask of the cells that hold something else.

    Epoch numbers stay in their own unit, and dates become seconds.
    """
    try:
        zone = ZoneInfo(options.timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise StreamRecError(
            f"--timezone {options.timezone!r} is not a zone such as Europe/Paris."
        ) from error
    if column.dtype in (pl.Datetime, pl.Date):
        times = _seconds(column, options.timezone)
        return times, times.is_null() & column.is_not_null()
    text = as_text(column)
    times = _read(text, lines, options)
    unread = times.is_null() & text.is_not_null()
    if not unread.any():
        return times, unread
    # The wire format would still take some of these, such as 20240131T0930, but as UTC.
    rows = unread.arg_true()
    times = times.cast(pl.Float64).scatter(
        rows, pl.Series([_on_the_wire(cell, zone) for cell in text[rows]], dtype=pl.Float64)
    )
    return times, times.is_null() & text.is_not_null() & ~no_value(text)


def time_clues(text: pl.Series) -> list[pl.Series]:
    """As `cells.id_clues`: a number, one that is no spreadsheet's day, and dates that show their order."""
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    dates = text.str.extract(r"^(?:[[:alpha:]]+,? )?(\d\d?[-./, ]+\d\d?[-./, ]+\d+)")
    first, second = _day_or_month(dates.str.replace_all(_PUNCTUATION, " "))
    return [numbers.is_not_null(), ~numbers.is_between(*_SERIAL_DAYS), first > 12, second > 12]


def _on_the_wire(text: str, zone: ZoneInfo) -> float | None:
    try:
        return epoch_seconds(text, zone=zone)
    except RECORD_ERRORS:
        return None


def _read(text: pl.Series, lines: np.ndarray, options: ReadOptions) -> pl.Series:
    if options.time_format == "spreadsheet":
        millis = ((as_numbers(text, lines)[0] - _SERIAL_OF_1970) * 86_400_000).round()
        return _seconds(millis.cast(pl.Int64, strict=False).cast(pl.Datetime("ms")), options.timezone)
    if options.time_format not in (None, "epoch"):
        try:
            return _seconds(text.str.to_datetime(options.time_format, strict=False), options.timezone)
        except pl.exceptions.PolarsError as error:
            raise StreamRecError(f"--time-format {options.time_format!r} cannot be used: {error}") from error

    numbers = text.cast(pl.Int64, strict=False)  # nanoseconds do not fit a float
    if numbers.null_count() > text.null_count():
        pointed = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        numbers = pointed.set(~pointed.is_finite().fill_null(False), None)
    if options.time_format == "epoch":
        return numbers
    if numbers.count():
        numbers = _unless_dates(numbers, lines, options.timezone)
    rows = (numbers.is_null() & text.is_not_null()).arg_true()
    if not len(rows):
        return numbers
    return numbers.cast(pl.Float64).scatter(rows, _spelled(text[rows], lines[rows.to_numpy()], options))


def _unless_dates(numbers: pl.Series, lines: np.ndarray, zone: str) -> pl.Series:
    """Read a column of 20240131 or 20240131093000 as dates, and refuse one that may be a spreadsheet's."""
    first = numbers.is_not_null().arg_true()[0]
    if numbers.is_between(*_SERIAL_DAYS).all():
        raise StreamRecError(
            f"line {lines[first]}: the time {numbers[first]} could be a spreadsheet's day number or epoch "
            "seconds. Give --time-format spreadsheet or --time-format epoch."
        )
    digits = str(numbers[first])
    if len(digits) in _DIGITS_ONLY and digits.startswith(("19", "20")):
        dates = numbers.cast(pl.String).str.to_datetime(_DIGITS_ONLY[len(digits)], strict=False)
        if dates.count() * 2 > numbers.count():
            return _seconds(dates, zone)
    return numbers


def _seconds(moments: pl.Series, zone: str) -> pl.Series:
    """Epoch seconds. An hour that the clocks repeat is the first of the two, and one they skip is null."""
    if getattr(moments.dtype, "time_zone", None) is None:
        moments = moments.cast(pl.Datetime("us"))
        moments = moments.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return pl.Series(moments.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6, nan_to_null=True)


def _spelled(text: pl.Series, lines: np.ndarray, options: ReadOptions) -> pl.Series:
    # Plain ISO 8601 is by far the most common, and several times quicker to read than the rest.
    if text.str.contains(r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?Z?$").all():
        utc = text.str.ends_with("Z")
        if utc.all() or not utc.any():
            moments = text.str.strip_suffix("Z").str.replace(" ", "T").str.to_datetime(_ISO, strict=False)
            return _seconds(moments, "UTC" if utc.all() else options.timezone)

    parts = text.str.normalize("NFKC").str.strip_chars().str.extract_groups(_PARTS).struct.unnest()
    dates = _dates(parts["date"].str.replace_all(_PUNCTUATION, " "), text, lines, options.date_order)

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "pm"))
    valid = (number("hour") < 24) & (number("minute") < 60) & (number("second") < 61)
    micros = ((hour * 3600 + number("minute") * 60 + number("second")) * 1e6).round().cast(pl.Int64)
    offset = number("zone_hours") * 3600 + number("zone_minutes") * 60
    moments = parts.select(
        pl.when(valid).then(dates.cast(pl.Datetime("us")) + pl.duration(microseconds=micros))
    ).to_series()
    return parts.select(
        pl.when(pl.col("zone").is_null() & pl.col("sign").is_null())
        .then(_seconds(moments, options.timezone))
        .otherwise(_seconds(moments, "UTC") - pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset))
    ).to_series()


def _dates(dates: pl.Series, text: pl.Series, lines: np.ndarray, order: DateOrder | None) -> pl.Series:
    order = order or _infer_order(dates, text, lines)
    day_and_month = "%d %m" if order is DateOrder.DAY_FIRST else "%m %d"
    formats = _DATES | {
        r"^\d\d? \d\d? \d{4}$": f"{day_and_month} %Y",
        r"^\d\d? \d\d? \d\d$": f"{day_and_month} %y",
    }
    distinct = dates.unique().drop_nulls()
    parsed = pl.coalesce(
        pl.when(distinct.str.contains(shape)).then(distinct.str.to_date(pattern, strict=False))
        for shape, pattern in formats.items()
    )
    return dates.replace_strict(distinct, pl.select(parsed).to_series(), default=None, return_dtype=pl.Date)


def _day_or_month(dates: pl.Series) -> list[pl.Series]:
    return [dates.str.extract(_YEAR_LAST, group).cast(pl.Int8, strict=False) for group in (1, 2)]


def _infer_order(dates: pl.Series, text: pl.Series, lines: np.ndarray) -> DateOrder:
    """The order that some date proves, by a number above 12, and that no other contradicts."""
    first, second = _day_or_month(dates)
    day_first, month_first = (first > 12).any(), (second > 12).any()
    doubtful = (second > 12) if day_first and month_first else (first != second)
    if day_first == month_first and doubtful.any():
        row = doubtful.arg_true()[0]
        cause = "other dates put the day first" if day_first else "no date shows whether the day comes first"
        raise StreamRecError(
            f"line {lines[row]}: cannot read {text[row]!r}, because {cause}. "
            "Give --date-order day-first or --date-order month-first."
        )
    return DateOrder.DAY_FIRST if day_first else DateOrder.MONTH_FIRST
