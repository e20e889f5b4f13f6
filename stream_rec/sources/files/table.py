"""A run of a file's rows, whether the file has columns or objects."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from stream_rec.sources.headers import plain
from stream_rec.sources.paths import ABSENT, follow

_JSON_TYPES: dict[type, Any] = {str: pl.String, float: pl.Float64, bool: pl.Boolean}


class BadRow(NamedTuple):
    """A row that cannot be used. `record` is its Kafka value, which ingest refuses too."""

    line: int
    code: str
    reason: str
    record: bytes = b""


def as_json(value: Any) -> bytes:
    return msgspec.json.encode(value, enc_hook=str)


def unusable(line: int, reason: str, text: str) -> BadRow:
    return BadRow(line, "malformed", reason, as_json(text[:100_000]))


class Table(ABC):
    """Rows, and the line on which each starts. `faults` are the rows that could not be split or decoded.

    In Parquet and in a JSON array a row's line is its position, from 1.
    """

    headers: list[str]
    is_text = False  # every cell is text, whatever it stands for

    def __init__(self, lines: Sequence[int] | np.ndarray, faults: Iterable[BadRow]) -> None:
        self.lines, self.faults = np.asarray(lines, np.int64), list(faults)

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, header: str) -> pl.Series:
        """The cells under a header or at a dotted path, all null if there is neither.

        A JSON column that mixes types, or nests, has the Object type.
        """
        if (found := self._column(header)) is not None:
            return found
        first, *steps = header.split(".")
        if steps and (found := self._column(first)) is not None:
            return _series([None if (v := follow(cell, steps)) is ABSENT else v for cell in found.to_list()])
        return pl.Series(dtype=pl.String).extend_constant(None, len(self))

    @abstractmethod
    def _column(self, header: str) -> pl.Series | None: ...

    def records(self, count: int | None = None) -> list[dict[str, Any]]:
        """All rows, or the first so many, as objects."""
        return list(islice(self.each_record(), count))

    @abstractmethod
    def each_record(self) -> Iterator[dict[str, Any]]: ...

    @abstractmethod
    def content(self) -> bytes:
        """The cells, in a form that does not depend on how the file was saved or cut into tables."""


class ColumnTable(Table):
    def __init__(
        self,
        headers: Sequence[str],
        frame: pl.DataFrame,
        lines: np.ndarray,
        faults: Iterable[BadRow] = (),
        is_text: bool = False,
    ) -> None:
        """`frame` has a column for each header, by position, since headers may repeat or be empty."""
        super().__init__(lines, faults)
        self.headers, self.frame, self.is_text = list(headers), frame, is_text

    def _column(self, header: str) -> pl.Series | None:
        return self.frame[:, self.headers.index(header)] if header in self.headers else None

    def each_record(self) -> Iterator[dict[str, Any]]:
        for row in self.frame.iter_rows():
            yield {h: cell for h, cell in zip(self.headers, row, strict=True) if cell is not None}

    def content(self) -> bytes:
        if self.is_text:
            return self.frame.write_csv(include_header=False).encode()
        return b"".join(map(as_json, self.frame.iter_rows()))


class ObjectTable(Table):
    """Keys that differ only in case or punctuation share a column, which is built when it is asked for."""

    def __init__(
        self, rows: list[dict[str, Any]], lines: Sequence[int], faults: Iterable[BadRow] = ()
    ) -> None:
        super().__init__(lines, faults)
        self._rows = rows

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for key in dict.fromkeys(key for keys in dict.fromkeys(map(tuple, self._rows)) for key in keys):
            spellings[plain(key)].append(key)
        return dict(spellings)

    @cached_property
    def headers(self) -> list[str]:  # type: ignore[override]
        return [keys[0] for keys in self._spellings.values()]

    def _column(self, header: str) -> pl.Series | None:
        if plain(header) not in self._spellings:
            return None
        first, *others = self._spellings[plain(header)]
        values = [row.get(first) for row in self._rows]
        for key in others:
            values = [row.get(key, value) for row, value in zip(self._rows, values, strict=True)]
        return _series(values)

    def each_record(self) -> Iterator[dict[str, Any]]:
        return iter(self._rows)

    def content(self) -> bytes:
        return b"".join(map(as_json, self._rows))


def joined(tables: Sequence[Table]) -> Table:
    """The tables of one file as one."""
    first, lines = tables[0], np.concatenate([table.lines for table in tables])
    faults = [fault for table in tables for fault in table.faults]
    if isinstance(first, ColumnTable):
        frame = pl.concat(table.frame for table in tables if isinstance(table, ColumnTable))
        return ColumnTable(first.headers, frame, lines, faults, first.is_text)
    return ObjectTable([row for table in tables for row in table.records()], lines.tolist(), faults)


def _series(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int}:  # as text, since JSON puts no bound on an integer
        return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    dtype = _JSON_TYPES.get(kinds.pop(), pl.Object) if len(kinds) == 1 else pl.Object if kinds else pl.String
    return pl.Series(values, dtype=dtype)
