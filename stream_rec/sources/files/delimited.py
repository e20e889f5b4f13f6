"""Text with separators: find the header row and split the rows below it into cells."""

import csv
import io
from collections.abc import Sequence
from itertools import islice, zip_longest

import numpy as np
import polars as pl

from stream_rec.errors import StreamRecError
from stream_rec.sources.files.columns import Layout

_UNIT = "\x1f"  # stands in for MovieLens's two-character separator
_SEPARATORS = (",", "\t", ";", "|", _UNIT)
_FENCE = "```"  # ends a table copied from Markdown
_HEADER_WITHIN_LINES = 50
_CHUNK_ROWS = 500
MAX_CELL_CHARACTERS = 1 << 20


def split_rows(
    text: str, layout: Layout, header: Sequence[str]
) -> tuple[list[str], pl.DataFrame, np.ndarray]:
    """The headers, the rows below them, and the line on which each row starts.

    Cells are text without surrounding spaces, or null when empty. Blank rows and repeats of the header are
    left out. There is one column more than there are headers: it is filled in rows with too many cells.
    """
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    top = [
        line.rstrip("\n") for line in islice(io.StringIO(text[:MAX_CELL_CHARACTERS]), _HEADER_WITHIN_LINES)
    ]
    if top and all("::" in line and "," not in line.split("::")[0] for line in top if line):
        text, top = text.replace("::", _UNIT), [line.replace("::", _UNIT) for line in top]
    skipped, separator, headers = _given_header(top, header) if header else _find_header(top, layout)
    body = text[sum(len(line) + 1 for line in top[:skipped]) :]

    split = _split_quoted if '"' in body and separator != _UNIT else _split_plain
    frame, lines = split(body, separator, len(headers) + 1, skipped + 1)
    trimmed = pl.all().str.strip_chars()
    frame = frame.select(pl.when(trimmed != "").then(trimmed).name.keep())
    repeats_header = pl.all_horizontal(
        pl.nth(position).eq_missing(name) for position, name in enumerate(headers) if name
    )
    blank = pl.nth(0).fill_null(_FENCE).eq(_FENCE) & pl.all_horizontal(pl.exclude("0").is_null())
    keep = frame.select(~(blank | repeats_header)).to_series()
    return headers, frame.filter(keep), lines[keep.to_numpy()]


def _cells(line: str, separator: str) -> list[str]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _find_header(top: Sequence[str], layout: Layout) -> tuple[int, str, list[str]]:
    """The first line that names the required columns: its number, its separator and its cells."""
    splits = [
        (number, separator, _cells(line, separator))
        for number, line in enumerate(top, start=1)
        for separator in _SEPARATORS
    ]
    if not splits or not any(any(cells) for _, _, cells in splits):
        raise StreamRecError("the file is empty.")
    best = min(splits, key=lambda split: (len(layout.missing(split[2])), split[0], -len(split[2])))
    if missing := layout.missing(best[2]):
        raise StreamRecError(f"line {best[0]}: {layout.explain(missing[0])}")
    return best


def _given_header(top: Sequence[str], header: Sequence[str]) -> tuple[int, str, list[str]]:
    def rows_that_fit(separator: str) -> int:
        return sum(len(_cells(line, separator)) == len(header) for line in top)

    separator = max(_SEPARATORS, key=rows_that_fit)
    if not rows_that_fit(separator):
        raise StreamRecError(f"--header names {len(header)} columns, but no row has that many.")
    return 0, separator, list(header)


def _schema(width: int) -> dict[str, type[pl.String]]:
    return {str(position): pl.String for position in range(width)}


def _split_plain(body: str, separator: str, width: int, first_line: int) -> tuple[pl.DataFrame, np.ndarray]:
    """Without quotes a line is a row, and polars splits it several times faster than `csv`."""
    frame = pl.read_csv(
        body.encode(),
        has_header=False,
        separator=separator,
        quote_char=None,
        schema=_schema(width),
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )
    return frame, np.arange(first_line, first_line + frame.height)


def _split_quoted(body: str, separator: str, width: int, first_line: int) -> tuple[pl.DataFrame, np.ndarray]:
    """polars needs strict RFC 4180. `csv` also takes a quote inside a cell or after a space."""
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True)
    columns: list[list[str]] = [[] for _ in range(width)]
    starts = [first_line]
    try:
        # Rows are turned into columns a few at a time: a million live lists would slow the collector.
        while True:
            rows = [[""] * width]
            for row in islice(reader, _CHUNK_ROWS):
                rows.append(row)
                starts.append(first_line + reader.line_num)
            if len(rows) == 1:
                break
            for column, cells in zip(columns, zip_longest(*rows, fillvalue=""), strict=False):
                column.extend(cells[1:])
    except csv.Error as error:
        raise StreamRecError(
            f"line {starts[-1]}: a quoted cell is not closed where it should be ({error}). "
            'Inside quotes, write a quote as "".'
        ) from error
    return pl.DataFrame(columns, schema=_schema(width), orient="col"), np.array(starts[:-1], dtype=np.int64)
