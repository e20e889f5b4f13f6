"""Each partition's log: the spool and the mock in step, and producers held back while it is full."""

import asyncio
import logging
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from stream_rec.kafka.topics import Partition
from stream_rec.live.pacing import Every
from stream_rec.local.front import batches
from stream_rec.local.front.mock import CAPACITY, Mock
from stream_rec.local.front.spool import Spool, folder_of

log = logging.getLogger(__name__)

MAX_BATCH_BYTES = 4 * 2**20
_REMEMBERED_PRODUCERS = 1000
_REMEMBERED_BATCHES = 16  # of each producer, which may have 5 unanswered

_disk_warning, _full_warning = Every(10), Every(10)


class Abandoned(Exception):
    """The producer hung up before its batch was taken, and will be sending it again."""


async def when_disk_allows(write: Callable[[], object]) -> None:
    """A refusal could let a producer's later batch overtake this one, so a full disk is waited out."""
    while True:
        try:
            write()
            return
        except OSError as error:
            if _disk_warning.due():
                log.error("The embedded broker cannot write to its disk, so producers wait: %s", error)
            await asyncio.sleep(0.25)


class Log:
    """One partition. If ingest reads it, it is `paced`: the mock never has to drop what Redis lacks."""

    def __init__(self, partition: Partition, spool: Spool, mock: Mock, paced: bool) -> None:
        self.partition, self.spool, self.paced, self._mock = partition, spool, paced, mock
        self.applied: int | None = None  # the offset up to which Redis has everything, once that is known
        self.fetches: set[asyncio.Event] = set()  # each is set at the next batch
        self._turn, self._moved = asyncio.Lock(), asyncio.Event()
        self._sent: dict[bytes, deque[tuple[int, int]]] = {}  # by producer: fingerprints and offsets
        # For the batches that the mock may hold: their first offsets, and the bytes taken before each.
        self._offsets: list[int] = []
        self._bytes_before: list[int] = []
        self._bytes = 0
        offset = spool.start
        if offset:
            mock.skip(partition, 0, offset)
        for batch in spool:
            self._take(batch, offset)
            offset += batches.count(batch)

    @property
    def waiting_bytes(self) -> int:
        """The size of the batches of which Redis lacks any part."""
        if not self._offsets or (self.applied or 0) >= self.spool.end:
            return 0
        return self._bytes - self._bytes_before[max(0, bisect_right(self._offsets, self.applied or 0) - 1)]

    @property
    def crowded(self) -> bool:
        """Whether a producer is waiting, or soon may be."""
        return self._turn.locked() or self.waiting_bytes > CAPACITY / 2

    def offset_of(self, batch: bytes) -> int | None:
        """Where this very batch of an idempotent producer already is."""
        sent = self._sent.get(batches.producer(batch) or b"")
        return dict(sent).get(batches.fingerprint(batch)) if sent else None

    async def append(self, batch: bytes, abandoned: Callable[[], bool] = lambda: False) -> int:
        """Returns the batch's first offset, once it is on disk and can be fetched. Producers take turns."""

        def write() -> None:
            if abandoned():
                raise Abandoned
            self.spool.append(batch)

        async with self._turn:
            if (offset := self.offset_of(batch)) is not None:
                return offset
            await self._wait_for_room(len(batch))
            offset = self.spool.end
            await when_disk_allows(write)
            self._take(batch, offset)
            return offset

    def pace(self, paced: bool) -> None:
        self.paced = paced
        self._moved.set()

    def advance(self, applied: int, highest: int) -> None:
        """Redis has all before `applied`, and some of its ledgers have more, up to `highest`."""
        if highest > (end := self.spool.end):
            # A power cut took the spool's end. Ingest would skip new records that reused those offsets.
            self.spool.restart_at(highest)
            self._mock.skip(self.partition, end, highest)
            self._offsets, self._bytes_before = [], []
        self.applied = applied
        self._moved.set()

    async def _wait_for_room(self, size: int) -> None:
        while self.paced and (self.applied is None or self.waiting_bytes + size > CAPACITY):
            before = self.applied
            try:
                async with asyncio.timeout(10):
                    while self.paced and self.applied == before:
                        self._moved.clear()
                        await self._moved.wait()
            except TimeoutError:
                if _full_warning.due():
                    log.warning(
                        "Producers to %s[%d] are waiting, since ingest stands still.", *self.partition
                    )

    def _take(self, batch: bytes, offset: int) -> None:
        self._mock.append(self.partition, batch, offset)
        self._offsets.append(offset)
        self._bytes_before.append(self._bytes)
        self._bytes += len(batch)
        if self._bytes - self._bytes_before[0] > 3 * CAPACITY:
            gone = bisect_right(self._bytes_before, self._bytes - CAPACITY) - 1
            del self._offsets[:gone], self._bytes_before[:gone]
        if producer := batches.producer(batch):
            # Put last, so that the producer that has been silent longest is first.
            self._sent[producer] = self._sent.pop(producer, deque(maxlen=_REMEMBERED_BATCHES))
            self._sent[producer].append((batches.fingerprint(batch), offset))
            if len(self._sent) > _REMEMBERED_PRODUCERS:
                del self._sent[next(iter(self._sent))]
        for fetch in self.fetches:
            fetch.set()


class Logs:
    """All partitions, with their spools played into the mock. `inputs` are the topics that ingest reads."""

    def __init__(self, root: Path, mock: Mock, inputs: Collection[str]) -> None:
        self._root, self._mock, self._inputs = root, mock, inputs
        known = (
            Partition(name, number) for name, count in mock.partitions.items() for number in range(count)
        )
        self._logs = {one: self._open(one) for one in known}

    def pace(self, inputs: Collection[str]) -> None:
        self._inputs = inputs
        for one in self._logs.values():
            one.pace(one.partition.topic in inputs)

    def all(self) -> list[Log]:
        return list(self._logs.values())

    def get(self, partition: Partition) -> Log | None:
        """None if there is no such partition."""
        if partition not in self._logs and self._mock.has(partition):
            self._logs[partition] = self._open(partition)
        return self._logs.get(partition)

    async def wait_for_records(self, offsets: dict[Partition, int], seconds: float) -> bool:
        """Whether any of these partitions has records from its offset on, or gets some within the time."""
        logs = [self.get(one) for one in offsets]
        known = [one for one in logs if one and one.spool.end == offsets[one.partition]]
        if len(known) < len(logs):
            return True  # or the mock has an error to report
        woken = asyncio.Event()
        for one in known:
            one.fetches.add(woken)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await woken.wait()
        for one in known:
            one.fetches.discard(woken)
        return woken.is_set()

    def _open(self, partition: Partition) -> Log:
        spool = Spool(folder_of(self._root, partition))
        return Log(partition, spool, self._mock, partition.topic in self._inputs)
