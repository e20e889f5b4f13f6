"""Any supported file as named columns. The format is told from the content, so pipes work too."""

import gzip
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from stream_rec.errors import StreamRecError
from stream_rec.sources.files.cells import as_text
from stream_rec.sources.files.columns import Layout, plain
from stream_rec.sources.files.delimited import split_rows
from stream_rec.sources.files.options import ReadOptions

_JSON_LINES = re.compile(r"\s*\{")
_JSON_ARRAY = re.compile(r"\s*\[\s*[{\]]")
_JSON_TYPES: dict[type, Any] = {str: pl.String, float: pl.Float64, bool: pl.Boolean}


class BadRow(NamedTuple):
    """A row that cannot be used. `record` is its Kafka value, which ingest refuses too."""

    line: int
    code: str
    reason: str
    record: bytes


def _unusable(line: int, reason: str, text: str) -> BadRow:
    return BadRow(line, "malformed", reason, msgspec.json.encode(text))


@dataclass(frozen=True)
class Table:
    """Columns of equal length under their headers, and the line of each row.

    In Parquet and in a JSON array a row's line is its position, from 1. A JSON column that mixes types, or
    nests, has the Object type. `faults` are the rows that the columns leave out.
    """

    headers: list[str]
    columns: list[pl.Series]
    lines: np.ndarray
    faults: list[BadRow] = field(default_factory=list)

    def fields(self, layout: Layout) -> dict[str, pl.Series]:
        """The column of each field that is present. A header that the user names may be a dotted path."""
        headers, columns = list(self.headers), list(self.columns)
        for path in {*layout.chosen.values(), *layout.preferred.values()} - set(headers):
            first, *steps = path.split(".")
            if steps and first in self.headers:
                values = self.columns[self.headers.index(first)].to_list()
                for step in steps:
                    values = [value.get(step) if isinstance(value, dict) else None for value in values]
                headers.append(path)
                columns.append(_series(values))
        return {name: columns[position] for name, position in layout.match(headers).items()}

    def without(self, mask: pl.Series, reason: str) -> "Table":
        """This table with the rows in `mask` moved to its faults."""
        rows = zip(*(as_text(column.filter(mask)).fill_null("") for column in self.columns), strict=True)
        lines = self.lines[mask.to_numpy()].tolist()
        faults = [_unusable(line, reason, ",".join(row)) for line, row in zip(lines, rows, strict=True)]
        kept = [column.filter(~mask) for column in self.columns]
        return Table(self.headers, kept, self.lines[~mask.to_numpy()], self.faults + faults)


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put the file's name before the message of any StreamRecError."""
    try:
        yield
    except StreamRecError as error:
        raise StreamRecError(f"{'standard input' if str(path) == '-' else path}: {error}") from error


def read_table(path: Path | str, layout: Layout, options: ReadOptions) -> Table:
    """Read a whole file, or standard input for `-`."""
    data = _read_bytes(path)
    if data.startswith(b"PAR1"):
        return _read_parquet(data)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise StreamRecError("this is a workbook or a zip archive. Save the table as CSV.")
    text = _decode(data, options.encoding)
    if _JSON_ARRAY.match(text):
        return _read_json_array(text)
    if _JSON_LINES.match(text) or {".jsonl", ".ndjson"} & set(Path(str(path).lower()).suffixes[-2:]):
        return _read_json_lines(text)
    return _read_delimited(text, layout, options)


def _read_bytes(path: Path | str) -> bytes:
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else Path(path).read_bytes()
    except OSError as error:
        raise StreamRecError(f"cannot be read: {error.strerror}.") from error
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise StreamRecError(f"the gzip data is damaged or cut short ({error}).") from error


def _decode(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise StreamRecError(f"--encoding {encoding!r} is not a known encoding.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise StreamRecError(
            f"line {line} is not valid {encoding}. Save the file as UTF-8, "
            "or give its --encoding, such as cp1252 or utf-16."
        ) from error


def _read_parquet(data: bytes) -> Table:
    try:
        frame = pl.read_parquet(data)
    except pl.exceptions.PolarsError as error:
        raise StreamRecError(f"the Parquet data is damaged or cut short ({error}).") from error
    return Table(frame.columns, frame.get_columns(), np.arange(1, frame.height + 1))


def _read_delimited(text: str, layout: Layout, options: ReadOptions) -> Table:
    headers, frame, lines = split_rows(text, layout, options.header)
    reason = f"the row has more than the header's {len(headers)} cells; quote cells that hold the separator"
    return Table([*headers, ""], frame.get_columns(), lines).without(frame[:, -1].is_not_null(), reason)


def _read_json_array(text: str) -> Table:
    try:
        rows = msgspec.json.decode(text, type=list[dict[str, Any]])
    except (msgspec.DecodeError, RecursionError) as error:
        raise StreamRecError(f"not a JSON array of objects: {error}.") from error
    if not rows:
        raise StreamRecError("the file is empty.")
    return _from_objects(rows, list(range(1, len(rows) + 1)), [])


def _read_json_lines(text: str) -> Table:
    decode = msgspec.json.Decoder(dict[str, Any]).decode
    rows, lines, faults = [], [], []
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), start=1):
        try:
            rows.append(decode(line))
            lines.append(number)
        except (msgspec.DecodeError, RecursionError) as error:
            if line.strip():
                faults.append(_unusable(number, f"the line is not one JSON object: {error}", line))
    if not rows:
        raise StreamRecError(
            f"line {faults[0].line}: {faults[0].reason}." if faults else "the file is empty."
        )
    return _from_objects(rows, lines, faults)


def _from_objects(rows: list[dict[str, Any]], lines: list[int], faults: list[BadRow]) -> Table:
    """Keys that differ only in case or punctuation share a column."""
    spellings = defaultdict(list)
    for key in sorted(set().union(*rows)):
        spellings[plain(key)].append(key)
    columns = []
    for first, *others in spellings.values():
        values = [row.get(first) for row in rows]
        for key in others:
            values = [row.get(key, value) for row, value in zip(rows, values, strict=True)]
        columns.append(_series(values))
    return Table([keys[0] for keys in spellings.values()], columns, np.array(lines, dtype=np.int64), faults)


def _series(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {int}:  # as text, since JSON puts no bound on an integer
        return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    return pl.Series(values, dtype=_JSON_TYPES.get(kinds.pop(), pl.Object) if len(kinds) == 1 else pl.Object)
