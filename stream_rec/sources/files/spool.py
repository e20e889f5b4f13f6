"""Sort more rows than memory holds."""

import io
import tempfile
import threading
import weakref
from collections.abc import Iterator

import numpy as np
import polars as pl

from stream_rec.errors import StreamRecError

RUN_BYTES = 48 * 2**20
BLOCK_ROWS = 4096
BLOCKS_AT_ONCE = 32
_IN_MEMORY_BYTES = 32 * 2**20


class SpilledFrames:
    """Takes frames, and gives their rows back in order of two columns, a part at a time.

    Frames are gathered into runs, which are sorted and cut into blocks for a temporary file. Reading takes
    the blocks in order of their first rows, and holds back only what a later block could precede: at most a
    block of each run.
    """

    def __init__(self, first: str = "key", second: str = "row") -> None:
        self._by = first, second
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._blocks: list[tuple[float, int, int, int]] = []  # its first row's two values, offset and size
        self._run: list[pl.DataFrame] = []
        self._count = self._run_bytes = 0

    def __len__(self) -> int:
        return self._count

    def add(self, frame: pl.DataFrame) -> None:
        if frame.height:
            self._run.append(frame)
            self._count += frame.height
            self._run_bytes += int(frame.estimated_size())
        if self._run_bytes >= RUN_BYTES:
            self._write_run()

    def _write_run(self) -> None:
        run = self._sorted(pl.concat(self._run, how="diagonal"))
        self._run, self._run_bytes = [], 0
        for block in run.iter_slices(BLOCK_ROWS):
            packed = io.BytesIO()
            block.write_ipc_stream(packed, compression="lz4", compat_level=pl.CompatLevel.oldest())
            try:
                offset = self._file.seek(0, io.SEEK_END)
                size = self._file.write(packed.getvalue())
                self._file.flush()
            except OSError as error:
                raise StreamRecError(
                    f"Cannot sort in {tempfile.gettempdir()}: {error.strerror}. "
                    "Set TMPDIR to a folder with room."
                ) from error
            self._blocks.append((block[self._by[0]][0], block[self._by[1]][0], offset, size))

    def _sorted(self, frame: pl.DataFrame) -> pl.DataFrame:
        """numpy's stable sort gains from the stretches that are in order already, as most are here."""
        order = np.lexsort([frame[name].to_numpy() for name in reversed(self._by)])
        return frame if (order[1:] > order[:-1]).all() else frame[order]

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self.frames()

    def frames(self, *only: str) -> Iterator[pl.DataFrame]:
        """With all columns, or `only` these and the two that give the order."""
        columns = [*self._by, *only] if only else None
        with self._lock:
            if self._run:
                self._write_run()
        blocks, held = sorted(self._blocks), list[pl.DataFrame]()
        for start in range(0, len(blocks), BLOCKS_AT_ONCE):
            end = start + BLOCKS_AT_ONCE
            frame = pl.concat(
                [*held, *(self._read(*block[2:], columns) for block in blocks[start:end])], how="diagonal"
            )
            if end < len(blocks):
                (first, second), (a, b) = (frame[name] for name in self._by), blocks[end][:2]
                due = (first < a) | ((first == a) & (second < b))
                frame, held = frame.filter(due), [frame.filter(~due)]
            if frame.height:
                yield self._sorted(frame)

    def _read(self, offset: int, size: int, columns: list[str] | None) -> pl.DataFrame:
        with self._lock:
            self._file.seek(offset)
            return pl.read_ipc_stream(self._file.read(size), columns=columns)
