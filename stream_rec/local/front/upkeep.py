"""The front's background work: learn how far Redis has come, and let go of what is no longer needed."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stream_rec.errors import StreamRecError
from stream_rec.kafka.topics import Admin, Partition, TopicInfo
from stream_rec.live.shared_settings.record import read_record
from stream_rec.local.front.logs import Logs
from stream_rec.local.front.mock import CAPACITY, Mock
from stream_rec.local.front.transactions import Transactions
from stream_rec.settings import Settings
from stream_rec.settings.shared import Values, with_shared
from stream_rec.store import Store, server

_APPLIED_SECONDS = 15  # on disk after Redis has them: far more than the second that Redis can lose
_OTHER_SECONDS = 7 * 86400  # for topics that ingest does not read, such as the dead letters
# In memory, for other readers. Not more, because the mock's cost for a fetch grows with the batches it holds.
_KEPT_RECORDS = 10_000
_CROWDED_POLL_SECONDS, _POLL_SECONDS = 0.01, 0.1


class Upkeep:
    def __init__(self, settings: Settings, mock: Mock, logs: Logs, transactions: Transactions) -> None:
        self._settings, self._mock, self._logs, self._transactions = settings, mock, logs, transactions
        self._store = Store(settings)
        self._topics: dict[str, TopicInfo] = {}
        self._live_values: Values | None = None
        self._deleted: dict[Partition, int] = {}

    async def follow_redis(self) -> None:
        """While Redis is away no room is made, so producers wait. The workers report the outage."""
        turns = 0
        while True:
            paced = [one for one in self._logs.all() if one.paced]
            crowded = any(one.crowded for one in paced)
            if crowded or (turns % 10 == 0 and any(one.applied != one.spool.end for one in paced)):
                try:
                    marks = await asyncio.to_thread(self._written_marks, [one.partition for one in paced])
                    for one, (applied, highest) in zip(paced, marks, strict=False):
                        one.advance(applied, highest)
                except (StreamRecError, OSError):
                    crowded = False
            turns += 1
            await asyncio.sleep(_CROWDED_POLL_SECONDS if crowded else _POLL_SECONDS)

    async def follow_inputs(self) -> None:
        """The topics that ingest reads are among the live settings."""
        with suppress(StreamRecError):
            record = await asyncio.to_thread(read_record, self._store)
            if record.by and record.values != self._live_values:
                self._live_values = record.values
                self._logs.pace(with_shared(self._settings, record.values).input_topics)

    async def tidy(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self.follow_inputs()
            with suppress(OSError):  # the next batch meets the same disk, and reports it
                await self._trim()
                self._transactions.drop_abandoned(_OTHER_SECONDS)
            await self.sync()

    async def sync(self) -> None:
        """Make what is spooled survive a power cut too."""
        paths: set[Path] = set()
        for one in self._logs.all():
            paths |= one.spool.unsynced
            one.spool.unsynced.clear()
        if paths:
            await asyncio.to_thread(_fsync, paths)

    async def _trim(self) -> None:
        for one in self._logs.all():
            if not one.paced:
                one.spool.trim(None, _OTHER_SECONDS, CAPACITY)
            elif one.applied is not None:
                one.spool.trim(one.applied, _APPLIED_SECONDS, CAPACITY)
                before = min(one.spool.start, one.applied - _KEPT_RECORDS)
                if before > self._deleted.get(one.partition, 0):
                    self._deleted[one.partition] = before
                    self._mock.flush()
                    await asyncio.to_thread(self._mock.broker.delete_records, *one.partition, before)

    def _written_marks(self, partitions: list[Partition]) -> list[tuple[int, int]]:
        """What `Log.advance` takes for each partition, or nothing if a kill of Redis could still undo it."""
        if new := {topic for topic, _ in partitions} - self._topics.keys():
            self._topics |= Admin(self._settings).describe(new)
        progress = self._store.progress.read()
        names = [self._topics[topic].partition_id(number, progress) for topic, number in partitions]
        views = self._store.views(names)
        if not server.all_written(self._store.connection):
            return []
        highest = [max(view.marks[name] or 0 for view in views) for name in names]
        # Ingest counts as lost whatever was dropped beyond the highest mark, which can trail the progress.
        return [(min(progress.get(name, 0), mark), mark) for name, mark in zip(names, highest, strict=True)]


def _fsync(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):  # trimmed meanwhile
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
