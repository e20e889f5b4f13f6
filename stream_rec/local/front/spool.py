"""One partition's latest batches on disk, in files that are named by their first offset."""

import logging
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from stream_rec.kafka.topics import Partition
from stream_rec.local.front import batches

log = logging.getLogger(__name__)

_SEGMENT_BYTES = 2**20


@dataclass
class _Segment:
    path: Path
    start: int
    end: int
    size: int = 0
    begun_at: float = 0.0  # epoch seconds of the first write; 0 if that was before this process
    done_at: float | None = None  # since when nobody needs its records


def folder_of(root: Path, partition: Partition) -> Path:
    return root / f"{partition.topic}-{partition.partition}"


def partitions_in(root: Path) -> list[Partition]:
    names = (path.name.rpartition("-") for path in root.glob("*-*"))
    return [Partition(topic, int(number)) for topic, _, number in names if number.isdecimal()]


class Spool:
    """Holds the offsets from `start` up to `end`. What `append` has taken survives a kill of this process.

    Opening it drops whatever follows a torn or damaged batch. The last file stays even when it is
    empty, because its name is what keeps `end`.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._segments: list[_Segment] = []
        self.unsynced: set[Path] = set()  # files and folders to fsync
        for path in sorted(folder.glob("[0-9]*.batches")):
            if self._segments and int(path.stem) != self.end:
                log.warning("Dropping %s, since the records before it are damaged.", path)
                path.unlink()
                continue
            data, start = path.read_bytes(), int(path.stem)
            whole = list(batches.whole_batches(data))
            segment = _Segment(path, start, start + sum(map(batches.count, whole)), sum(map(len, whole)))
            if segment.size < len(data):
                log.warning(
                    "Dropping %d bytes of a half-written batch in %s.", len(data) - segment.size, path
                )
                os.truncate(path, segment.size)
            self._segments.append(segment)

    @property
    def start(self) -> int:
        return self._segments[0].start if self._segments else 0

    @property
    def end(self) -> int:
        return self._segments[-1].end if self._segments else 0

    @property
    def size(self) -> int:
        return sum(segment.size for segment in self._segments)

    def __iter__(self) -> Iterator[bytes]:
        for segment in self._segments:
            yield from batches.whole_batches(segment.path.read_bytes()[: segment.size])

    def append(self, batch: bytes) -> None:
        """After an OSError the batch is not held, and it can be offered again."""
        if not self._segments or self._segments[-1].size >= _SEGMENT_BYTES:
            self._begin_segment(self.end)
        last = self._segments[-1]
        descriptor, written = os.open(last.path, os.O_WRONLY), 0
        try:
            while written < len(batch):  # at the known size, and so over anything that a failed write left
                written += os.pwrite(descriptor, batch[written:], last.size + written)
        finally:
            os.close(descriptor)
        last.begun_at = last.begun_at if last.size else time.time()
        last.size, last.end, last.done_at = last.size + len(batch), last.end + batches.count(batch), None
        self.unsynced.add(last.path)

    def trim(self, needed_from: int | None, seconds: float, size: int) -> None:
        """Drop the files below `needed_from`, after `seconds` or when `size` newer bytes are held.

        The time counts from when they stopped being needed or, with None, from their last write.
        """
        now = time.time()
        if self.size and (last := self._segments[-1]).size and now - last.begun_at > seconds / 7:
            self._begin_segment(self.end)  # or a trickle of new records would keep the old ones
        for segment in self._segments[:-1]:
            if needed_from is not None and segment.end > needed_from:
                segment.done_at = None
            elif segment.done_at is None:
                segment.done_at = segment.path.stat().st_mtime if needed_from is None else now
        while self._segments and (done_at := self._segments[0].done_at) is not None:
            if now - done_at < seconds and self.size - self._segments[0].size < size:
                break
            self._segments.pop(0).path.unlink(missing_ok=True)

    def restart_at(self, offset: int) -> None:
        """Drop everything, and go on from a later offset."""
        self._begin_segment(offset)
        while len(self._segments) > 1:
            self._segments.pop(0).path.unlink(missing_ok=True)

    def _begin_segment(self, offset: int) -> None:
        path = self._folder / f"{offset:020}.batches"
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        self._segments.append(_Segment(path, offset, offset))
        self.unsynced |= {self._folder, self._folder.parent}
