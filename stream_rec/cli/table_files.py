"""Write a table of any length as CSV, JSON Lines or Parquet, so that the file is either whole or absent."""

import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import polars as pl

from stream_rec.errors import StreamRecError

# What a spreadsheet would run as a formula, and the mark itself, so that a reader can take exactly one off.
_FORMULA = r"^(\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|[\t\r\n'])"
_NEGATIVE_NUMBER = r"^-[0-9]+$"  # a common kind of id, and no formula


def _write_csv(pieces: Iterable[pl.DataFrame], path: Path) -> None:
    text = pl.col(pl.String)
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NEGATIVE_NUMBER)
    as_text = pl.when(is_formula).then("'" + text).otherwise(text).name.keep()
    with path.open("wb") as file:
        for number, piece in enumerate(pieces):
            piece.with_columns(as_text).write_csv(file, include_header=not number, quote_style="non_numeric")


def _write_json_lines(pieces: Iterable[pl.DataFrame], path: Path) -> None:
    with path.open("wb") as file:
        for piece in pieces:
            piece.write_ndjson(file)


def _write_parquet(pieces: Iterable[pl.DataFrame], path: Path) -> None:
    """polars cannot append to a Parquet file, but it can join many without holding them."""
    parts = []
    for number, piece in enumerate(pieces):
        parts.append(path.with_name(f"part-{number}"))
        piece.write_parquet(parts[-1], compression="lz4")
    pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(path)


_WRITERS: dict[str, Callable[[Iterable[pl.DataFrame], Path], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".parquet": _write_parquet,
}


def write_table(path: Path, pieces: Iterable[pl.DataFrame]) -> None:
    """The name's ending picks the format. `pieces` are at least one, and all have the same columns.

    None is asked for until the path is known to be usable. A file that is replaced keeps its permissions.
    """
    if (write := _WRITERS.get(path.suffix.lower())) is None:
        raise StreamRecError(f"The name of {path} must end in .csv, .jsonl or .parquet.")
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise StreamRecError(f"Cannot write {path}: it exists, and is no plain file.")
    try:
        with tempfile.TemporaryDirectory(prefix=".stream-rec-export-", dir=target.parent) as folder:
            write(pieces, draft := Path(folder, "draft"))
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except (OSError, pl.exceptions.ComputeError) as error:
        raise StreamRecError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}.") from None
