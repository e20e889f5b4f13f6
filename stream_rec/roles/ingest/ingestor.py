"""Ingest: from fetched Kafka records to Redis, each exactly once."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from stream_rec.kafka.dead_letters import DeadLetter
from stream_rec.live.catalogue import write_items
from stream_rec.live.users import Users
from stream_rec.live.writing.marks import Marks, Rewind
from stream_rec.live.writing.profiles import Origins, ProfileWriter
from stream_rec.schema.changes import parse_user_change
from stream_rec.schema.events import RECORD_ERRORS, EventParser, Rejection
from stream_rec.schema.items import parse_item_record
from stream_rec.settings import Settings
from stream_rec.store import Store

__all__ = ["Chunk", "Ingestor", "Rewind"]


@dataclass(frozen=True)
class Chunk:
    """Consecutive records of one partition."""

    partition_id: str  # names the partition, this incarnation of its topic, and the cluster
    topic: str
    partition: int
    offsets: list[int]
    values: list[bytes | None]
    keys: list[bytes | None]
    times: list[float]  # the records' own, in epoch seconds
    end: int  # the position after the chunk, which markers and compaction can put past the last offset


class Ingestor:
    """`dead_letter` must return only once Kafka has the letters."""

    def __init__(
        self, settings: Settings, store: Store, dead_letter: Callable[[list[DeadLetter]], None]
    ) -> None:
        self._settings, self._store, self._dead_letter = settings, store, dead_letter
        self._parser = EventParser(settings)
        self._marks = Marks(store)
        self._profiles = ProfileWriter(settings, store, self._marks)
        self._users = Users(settings, store)

    def resume(self, partition_id: str, log_start: int = 0) -> int:
        """Call on every assignment and after `Rewind`. Returns the offset to read from."""
        self._store.open()  # it may have come back empty, or with other settings
        return self._marks.resume(partition_id, log_start)

    def release(self, partition_id: str) -> None:
        self._marks.release(partition_id)

    def tick(self) -> None:
        """Call about once a second, busy or idle. May raise `Rewind`."""
        self._marks.catch_up()

    def apply(self, chunks: list[Chunk]) -> None:
        """Apply all that was fetched. May raise `Rewind`. After `Unavailable`, call again with the same.

        The order is what makes a crash harmless at any point:
        1. Dead letters go to Kafka, since nothing will look at these records again after step 2.
        2. Each ledger takes its share of the batch and the batch's offsets, in one atomic commit.
        3. Progress is announced, which confirms the batch to senders and wakes the rank workers.
        Only then does the caller acknowledge it to Kafka.
        """
        topics = self._settings.topics
        by_kind = defaultdict(list)
        for chunk in chunks:
            if chunk.offsets:
                by_kind[chunk.topic if chunk.topic in (topics.items, topics.users) else topics.events].append(
                    chunk
                )
        for chunk in by_kind[topics.items]:
            self._apply_items(chunk)
        for chunk in by_kind[topics.users]:
            self._apply_user_changes(chunk)
        shards = self._apply_events(by_kind[topics.events]) if by_kind[topics.events] else []
        ends = _ends(chunks)
        self._store.progress.announce(ends, shards)
        self._marks.applied |= ends

    def _apply_events(self, chunks: list[Chunk]) -> list[int]:
        sizes = [len(chunk.offsets) for chunk in chunks]
        times = list(chain.from_iterable(chunk.times for chunk in chunks))
        names = (repeat(self._settings.events.topics.get(c.topic, ""), len(c.offsets)) for c in chunks)
        values = list(chain.from_iterable(chunk.values for chunk in chunks))
        batch, rejections = self._parser.parse_records(values, times, chain.from_iterable(names))
        self._reject(chunks, rejections)
        ends = _ends(chunks)
        partition_ids = np.repeat([list(ends).index(chunk.partition_id) for chunk in chunks], sizes)
        offsets = np.concatenate([chunk.offsets for chunk in chunks])
        return self._profiles.write(
            batch, rejections, Origins(ends, partition_ids, offsets, np.array(times))
        ).shards

    def _apply_items(self, chunk: Chunk) -> None:
        changes, rejections = {}, []
        for position, record in enumerate(zip(chunk.keys, chunk.values, strict=True)):
            try:
                changes[position] = parse_item_record(*record)
            except RECORD_ERRORS as error:
                rejections.append(Rejection.of(position, error))
        while True:
            view = self._store.catalogue.view([chunk.partition_id])
            self._marks.check([view])
            first = np.searchsorted(chunk.offsets, view.marks[chunk.partition_id] or 0)
            fresh = {position: change for position, change in changes.items() if position >= first}
            commit, refused = write_items(self._store, view, fresh, self._settings.limits.max_items)
            refused += [rejection for rejection in rejections if rejection.position >= first]
            self._reject([chunk], refused)
            commit.count(view.keys.counters, {"items_rejected": len(refused)})
            if self._marks.commit([commit], {chunk.partition_id: chunk.end})[0]:
                return

    def _apply_user_changes(self, chunk: Chunk) -> None:
        """These need no offsets, since applying one again changes nothing."""
        rejections = []
        for position, value in enumerate(chunk.values):
            try:
                change = parse_user_change(value)
            except RECORD_ERRORS as error:
                rejections.append(Rejection.of(position, error))
            else:
                self._users.apply(change)
        self._reject([chunk], rejections)

    def _reject(self, chunks: list[Chunk], rejections: list[Rejection]) -> None:
        """Positions count through the chunks, end to end."""
        if not rejections:
            return
        places = [(chunk, at) for chunk in chunks for at in range(len(chunk.offsets))]
        letters = []
        for position, code, reason, _ in rejections:
            c, at = places[position]
            letters.append(
                DeadLetter(
                    c.topic, c.partition, c.offsets[at], c.keys[at], c.values[at], reason, code, c.times[at]
                )
            )
        self._dead_letter(letters)


def _ends(chunks: list[Chunk]) -> dict[str, int]:
    return {chunk.partition_id: chunk.end for chunk in chunks}
