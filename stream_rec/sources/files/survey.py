"""A first pass over a file, for what must be known before its first row can be read."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from xxhash import xxh3_64

from stream_rec.errors import StreamRecError
from stream_rec.sources.files.cells import as_text
from stream_rec.sources.files.columns import Layout
from stream_rec.sources.files.table import Table
from stream_rec.sources.headers import plain
from stream_rec.sources.paths import leaves
from stream_rec.sources.presets import preset_of

_SAMPLE_ROWS = 200

FindClues = Callable[[pl.Series], list[pl.Series]]
Read = Callable[[pl.Series, np.ndarray], tuple[pl.Series, pl.Series]]


@dataclass
class Signs:
    """The first cell of a column to show each thing about it, with its line."""

    cells: dict[int, tuple[str, int]] = field(default_factory=dict)

    def learn(self, column: pl.Series, lines: np.ndarray, find: FindClues) -> None:
        if column.dtype in (pl.String, pl.Object):
            text = as_text(column)
            for kind, mask in enumerate(find(text)):
                if kind not in self.cells and mask.any():
                    row = mask.fill_null(False).arg_true()[0]
                    self.cells[kind] = text[row], int(lines[row])

    def or_those_of(self, others: Iterable["Signs"]) -> "Signs":
        """A column of numbers that shows nothing itself is written like the file's others."""
        return self if self.cells else Signs({k: cell for other in others for k, cell in other.cells.items()})

    def read(self, column: pl.Series, lines: np.ndarray, read: Read) -> tuple[pl.Series, pl.Series]:
        """Read a part of the column as if these cells stood above it."""
        if column.dtype != pl.String or not self.cells:
            return read(column, lines)
        texts, their_lines = zip(*sorted(self.cells.values(), key=lambda cell: cell[1]), strict=True)
        values, bad = read(pl.concat([pl.Series(texts), column]), np.concatenate([their_lines, lines]))
        return values[len(texts) :], bad[len(texts) :]


class Survey:
    """`headers` are those of all rows. `clues` and `filled` cover the columns that could hold a field."""

    def __init__(self, tables: Iterable[Table], layout: Layout, finders: dict[str, FindClues]) -> None:
        self.rows, self.headers, self.first_rows = 0, list[str](), list[dict[str, Any]]()
        self.clues: dict[str, Signs] = {}
        self.filled: set[str] = set()
        digest, is_timed = xxh3_64(), False
        paths = [path for path in (*layout.chosen.values(), *layout.preferred.values()) if "." in path]
        for table in tables:
            self.rows += len(table) + len(table.faults)
            self.first_rows += table.records(_SAMPLE_ROWS - len(self.first_rows))
            known = set(map(plain, self.headers))
            found = [*table.headers, *(path for path in paths if has_path(table, path))]
            self.headers += [header for header in found if plain(header) not in known]
            for name in layout.aliases:
                for header in (header for group in layout.groups(name, self.headers) for header in group):
                    column = table.column(header)
                    if column.null_count() < len(column):
                        self.filled.add(header)
                        is_timed |= name == "timestamp"
                    if name in finders:
                        self.clues.setdefault(header, Signs()).learn(column, table.lines, finders[name])
            if not is_timed:
                digest.update(table.content())
        self.digest = digest.hexdigest()  # of all cells, in a file that has no times
        self.samples = samples(self.first_rows)


def has_path(table: Table, path: str) -> bool:
    """Whether some row has a value at a dotted path that is no header."""
    return plain(path) not in map(plain, table.headers) and table.column(path).null_count() < len(table)


def samples(rows: Iterable[dict[str, Any]]) -> dict[str, list[Any]]:
    """The values that some rows have under each header, or dotted path if they nest."""
    values: dict[str, list[Any]] = {}
    for row in rows:
        for path, value in leaves(row):
            if value is not None and value != "":
                values.setdefault(path, []).append(value)
    return values


def matched(layout: Layout, headers: list[str], rows: list[dict[str, Any]]) -> dict[str, str]:
    """`Layout.match`, with better advice for records that nest."""
    if layout.missing(headers) and (advice := next(_advice(rows), None)):
        raise StreamRecError(f"there is no column for {layout.missing(headers)[0]}. {advice}")
    return layout.match(headers)


def _advice(rows: list[dict[str, Any]]) -> Iterator[str]:
    for preset in filter(None, map(preset_of, rows)):
        yield f"The records have the shape of a preset: give --preset {preset}."
    for path, values in samples(rows).items():
        if any(isinstance(value, list) and value and isinstance(value[0], dict) for value in values):
            yield f"Give --each {path} for an event from each of its elements, or --column FIELD=PATH."
