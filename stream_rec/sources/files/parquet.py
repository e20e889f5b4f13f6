"""A Parquet file as tables, with its own types turned into those that every other format has."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from uuid import UUID

import numpy as np
import polars as pl

from stream_rec.errors import StreamRecError
from stream_rec.sources.files.inputs import Input
from stream_rec.sources.files.table import ColumnTable, Table

PARQUET_MARK = b"PAR1"
PARQUET_ROWS = 200_000
_SEARCH_BYTES = 4 * 2**20
_UUID_BYTES = 16

# Without this, polars panics on a column whose zone is an offset such as +05:30, as pandas writes it.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def read_parquet(one: Input) -> Iterator[Table]:
    with one.on_disk() as path:
        _refuse_joined(path)
        try:
            scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            for start in range(0, max(scan.select(pl.len()).collect().item(), 1), PARQUET_ROWS):
                frame = scan.slice(start, PARQUET_ROWS).collect()
                frame = frame.with_columns(map(_plain, frame))
                headers = [name.strip() for name in frame.columns]
                yield ColumnTable(headers, frame, np.arange(frame.height) + start + 1)
        except pl.exceptions.PolarsError as error:
            raise StreamRecError(
                f"the Parquet data is damaged or cut short, or has a type that cannot be read ({error})."
            ) from error


def _plain(column: pl.Series) -> pl.Series:
    """Lengths of time become seconds, times with a zone UTC, and binary UUIDs their usual text."""
    if column.dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return column.dt.convert_time_zone("UTC")
    if column.dtype == pl.Binary and (column.bin.size() == _UUID_BYTES).any():
        return pl.Series(column.name, [_spelled_if_uuid(cell) for cell in column], pl.Binary)
    return column


def _spelled_if_uuid(cell: bytes | None) -> bytes | None:
    """polars does not say which columns are marked as UUIDs, and some writers store text as binary."""
    if cell is None or len(cell) != _UUID_BYTES:
        return cell
    with suppress(UnicodeError):
        if cell.decode().isprintable():
            return cell
    return str(UUID(bytes=cell)).encode()


def _refuse_joined(path: Path) -> None:
    """A reader would take the last file's footer for the whole, and give some of the rows."""
    with path.open("rb") as stream:
        tail = b""
        while block := stream.read(_SEARCH_BYTES):
            # One's end, the next one's start and its first page.
            if PARQUET_MARK * 2 + b"\x15" in tail + block:
                raise StreamRecError(
                    "several Parquet files are joined end to end. Name them, or their folder."
                )
            tail = block[-8:]
