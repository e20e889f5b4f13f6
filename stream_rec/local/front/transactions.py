"""A transaction's batches wait on disk, and enter their partitions as plain batches when it commits.

So the mock holds no markers and no aborted records, which could not be played into the next mock.
"""

import asyncio
import hashlib
import shutil
import time
from pathlib import Path

from stream_rec.kafka.topics import Partition
from stream_rec.local.front import batches
from stream_rec.local.front.logs import Logs, when_disk_allows
from stream_rec.local.front.spool import Spool, folder_of, partitions_in
from stream_rec.local.front.wire import Code

_MAX_BYTES = 64 * 2**20  # of one transaction in one partition
_COMMITTED = ".committed"


class Transactions:
    """`producer` is always the producer's id and epoch, as they are on the wire."""

    def __init__(self, root: Path, logs: Logs) -> None:
        self._root, self._logs = root, logs
        self._open: dict[Path, dict[Partition, Spool]] = {}
        self._committing = asyncio.Lock()

    async def add(self, transactional_id: str, partition: Partition, batch: bytes) -> Code:
        folder = self._folder(transactional_id, batches.producer(batch) or b"")
        spools = self._open.setdefault(folder, {})
        if partition not in spools:
            spools[partition] = Spool(folder_of(folder, partition))
        if spools[partition].size + len(batch) > _MAX_BYTES:
            return Code.RECORD_LIST_TOO_LARGE
        await when_disk_allows(lambda: spools[partition].append(batches.as_committed(batch)))
        return Code.NONE

    async def end(self, transactional_id: str, producer: bytes, commit: bool) -> None:
        """The folder's new name is the commit: then all its batches will enter, even after a kill."""
        folder = self._folder(transactional_id, producer)
        if not commit:
            self._forget(folder)
            return
        async with self._committing:
            self._open.pop(folder, None)
            if folder.exists():  # or it was empty, or this request is a repeat
                await when_disk_allows(lambda: folder.rename(folder.with_suffix(_COMMITTED)))
                await self._enter(folder.with_suffix(_COMMITTED))

    async def finish_commits(self) -> None:
        """Carry on with what the last process was committing."""
        async with self._committing:
            for folder in self._root.glob(f"*{_COMMITTED}"):
                await self._enter(folder)

    def drop_abandoned(self, seconds: float) -> None:
        for folder in self._root.glob("*.open"):
            if time.time() - folder.stat().st_mtime > seconds:
                self._forget(folder)

    async def _enter(self, folder: Path) -> None:
        for partition in partitions_in(folder):
            if target := self._logs.get(partition):
                spool = Spool(folder_of(folder, partition))
                distinct = list({batches.fingerprint(batch): batch for batch in spool}.values())
                entered = [at for at, batch in enumerate(distinct) if target.offset_of(batch) is not None]
                for batch in distinct[max(entered, default=-1) + 1 :]:
                    await target.append(batch)
                shutil.rmtree(folder_of(folder, partition))
        self._forget(folder)

    def _forget(self, folder: Path) -> None:
        self._open.pop(folder, None)
        shutil.rmtree(folder, ignore_errors=True)

    def _folder(self, transactional_id: str, producer: bytes) -> Path:
        return self._root / f"{hashlib.blake2s(producer + transactional_id.encode()).hexdigest()[:32]}.open"
