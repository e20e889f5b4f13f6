"""Text with separators: find the header row and split the rows below it into cells."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
import polars as pl

from stream_rec.errors import StreamRecError
from stream_rec.sources.files.columns import Layout
from stream_rec.sources.files.options import Quotes, ReadOptions
from stream_rec.sources.files.table import ColumnTable, Table, unusable

_UNIT = "\x1f"  # stands in for MovieLens's two-character separator
_SEPARATORS = (",", "\t", ";", "|", _UNIT)
_FENCE = "```"  # ends a table copied from Markdown
HEADER_WITHIN_LINES = 50
_CHUNK_ROWS = 500
_TABLE_CELLS = 4_000_000
MAX_CELL_CHARACTERS = 1 << 20
MAX_COLUMNS = 10_000


def read_delimited(blocks: Iterator[str], layout: Layout, options: ReadOptions) -> Iterator[Table]:
    """Tables from runs of whole lines.

    Cells are text without surrounding spaces, or null when empty. Blank rows and repeats of the header are
    left out.
    """
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    first = next(blocks)
    top = [
        line.rstrip("\n") for line in islice(io.StringIO(first[:MAX_CELL_CHARACTERS]), HEADER_WITHIN_LINES)
    ]
    if top and all("::" in line and "," not in line.split("::")[0] for line in top if line):
        first, top = first.replace("::", _UNIT), [line.replace("::", _UNIT) for line in top]
        blocks = (block.replace("::", _UNIT) for block in blocks)
    header = options.header
    skipped, separator, headers = _given_header(top, header) if header else _find_header(top, layout)
    if len(headers) > MAX_COLUMNS:
        raise StreamRecError(f"the file has {len(headers):,} columns, and may have {MAX_COLUMNS:,}.")
    splitter = _Splitter(
        separator, len(headers), Quotes.NONE if separator == _UNIT else options.quotes, skipped + 1
    )
    for block in chain([first[sum(len(line) + 1 for line in top[:skipped]) :]], blocks):
        if block.isspace() and splitter.line > skipped + 1 and not splitter.unfinished:
            splitter.line += block.count("\n")
            continue
        for part in _parts(block, _TABLE_CELLS // len(headers)):
            yield _table(headers, *splitter.split(part, is_last=False))
    if splitter.unfinished:
        yield _table(headers, *splitter.split("", is_last=True))


def _parts(block: str, most_lines: int) -> Iterator[str]:
    """Short lines are filled up to the header's width, so their number counts and not their bytes."""
    middle = block.rfind("\n", 0, len(block) // 2) + 1 or block.find("\n") + 1
    if block.count("\n") <= most_lines:
        yield block
    else:
        yield from chain(_parts(block[:middle], most_lines), _parts(block[middle:], most_lines))


def _table(headers: list[str], frame: pl.DataFrame, lines: np.ndarray) -> Table:
    """`frame` has one column more than there are headers, which is filled in rows with too many cells."""
    trimmed = pl.all().str.strip_chars()
    frame = frame.select(pl.when(trimmed != "").then(trimmed).name.keep())
    repeats_header = pl.all_horizontal(
        pl.nth(position).eq_missing(name) for position, name in enumerate(headers) if name
    )
    blank = pl.nth(0).fill_null(_FENCE).eq(_FENCE) & pl.all_horizontal(pl.exclude("0").is_null())
    too_long = frame[:, -1].is_not_null()
    keep = frame.select(~(blank | repeats_header)).to_series() & ~too_long
    reason = f"the row has more than the header's {len(headers)} cells; quote cells that hold the separator"
    long_rows = zip(
        lines[too_long.to_numpy()].tolist(), frame.filter(too_long).fill_null("").rows(), strict=True
    )
    faults = [unusable(line, reason, ",".join(row)) for line, row in long_rows]
    return ColumnTable(headers, frame[:, :-1].filter(keep), lines[keep.to_numpy()], faults, is_text=True)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _find_header(top: Sequence[str], layout: Layout) -> tuple[int, str, list[str]]:
    """The first line that names the required columns: its number, its separator and its cells."""
    splits = [
        (number, separator, cells)
        for number, line in enumerate(top, start=1)
        for separator in _SEPARATORS
        if any(cells := _cells(line, separator))
    ]
    if not splits:
        raise StreamRecError("the file is empty.")
    best = min(splits, key=lambda split: (len(layout.missing(split[2])), split[0], -len(split[2])))
    if missing := layout.missing(best[2]):
        raise StreamRecError(f"line {best[0]}: {layout.explain(missing[0])}")
    return best


def _given_header(top: Sequence[str], header: Sequence[str]) -> tuple[int, str, list[str]]:
    """The separator is the one that splits the most rows alike, whether or not the names fit it."""
    if not any(header):
        raise StreamRecError("--header names no column.")
    shapes = Counter(
        (separator, len(_cells(line, separator))) for line in top if line for separator in _SEPARATORS
    )
    fitting = max(_SEPARATORS, key=lambda separator: shapes[separator, len(header)])
    fit = shapes[fitting, len(header)]
    for (separator, width), rows in shapes.most_common():
        if width > 1 and rows > fit and (separator != fitting or not fit):
            raise StreamRecError(
                f"the rows have {width} cells, split at {separator.replace(_UNIT, '::')!r}, and --header has "
                f"{len(header)} names. Name every column; an empty name leaves one out."
            )
    if not fit:
        raise StreamRecError(f"--header names {len(header)} columns, but no row has that many.")
    return 0, fitting, list(header)


@dataclass
class _Splitter:
    """Splits one run of lines after another. A row whose quoted cell runs past the end waits for the next."""

    separator: str
    width: int
    quotes: Quotes | None
    line: int  # the next row's
    unfinished: str = ""

    def split(self, text: str, is_last: bool) -> tuple[pl.DataFrame, np.ndarray]:
        text, self.unfinished = self.unfinished + text, ""
        schema = {str(position): pl.String for position in range(self.width + 1)}
        if self.quotes is Quotes.NONE or '"' not in text:
            # Without quotes a line is a row, and polars splits it several times faster than `csv`.
            frame = pl.read_csv(
                text.encode(),
                has_header=False,
                separator=self.separator,
                quote_char=None,
                schema=schema,
                truncate_ragged_lines=True,
                missing_columns="insert",
                extra_columns="ignore",
                raise_if_empty=False,
            )
            self.line += frame.height
            return frame, np.arange(self.line - frame.height, self.line)
        # polars needs strict RFC 4180. `csv` also takes a quote inside a cell or after a space.
        columns: list[list[str]] = [[] for _ in schema]
        starts: list[int] = []
        rows = self._rows(list(io.StringIO(text)), starts, is_last)
        # Rows are turned into columns a few at a time: very many live lists would slow the collector.
        while some := list(islice(rows, _CHUNK_ROWS)):
            for column, cells in zip(
                columns, zip_longest([""] * len(schema), *some, fillvalue=""), strict=False
            ):
                column.extend(cells[1:])
        return pl.DataFrame(columns, schema=schema, orient="col"), np.array(starts, np.int64)

    def _rows(self, lines: list[str], starts: list[int], is_last: bool) -> Iterator[list[str]]:
        """The rows, with the line of each added to `starts`."""
        escape: dict[str, Any] = {"escapechar": "\\"} if self.quotes is Quotes.BACKSLASH else {}
        at = 0  # the first line of the next row
        while at < len(lines):
            base, rest = at, map(lines.__getitem__, range(at, len(lines)))
            reader = csv.reader(rest, delimiter=self.separator, skipinitialspace=True, strict=True, **escape)
            try:
                for row in reader:
                    end = base + reader.line_num
                    if end > at + 1 and self._swallows_rows(lines[at:end]):
                        raise csv.Error(
                            f"it would take in the {end - at - 1} lines below, which look like rows"
                        )
                    starts.append(self.line + at)
                    at = end
                    yield row
            except csv.Error as error:
                if "end of data" in str(error) and not is_last:
                    self.unfinished = "".join(lines[at:])
                    break
                # Most writers of tab-separated text never quote, so there a stray quote is just a quote.
                if self.quotes or self.separator != "\t" or not self._is_row(lines[at]):
                    raise StreamRecError(
                        f"line {self.line + at}: a quoted cell is not closed where it should be ({error}). "
                        'Give --quotes backslash if a quote is written \\", --quotes none if cells are never '
                        'quoted, or --quotes double if it is written "".'
                    ) from error
                starts.append(self.line + at)
                yield lines[at].split("\t")
                at += 1
        self.line += at

    def _is_row(self, line: str) -> bool:
        return line.count(self.separator) == self.width - 1

    def _swallows_rows(self, lines: list[str]) -> bool:
        """Prose has commas, so with them it takes more to doubt a cell of several lines than with tabs."""
        enough = self.width > 1 if self.separator == "\t" else self.width > 2 and len(lines) > 2
        return self.quotes is None and enough and all(map(self._is_row, lines))
