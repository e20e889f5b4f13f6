"""Ingest: from fetched Kafka records to Redis, each exactly once."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, chain, groupby
from operator import attrgetter

import numpy as np

from stream_rec.kafka.dead_letters import DeadLetter
from stream_rec.kafka.schemas import unframer
from stream_rec.live.catalogue import write_items
from stream_rec.live.users.changes import Users
from stream_rec.live.writing.marks import Marks, Rewind
from stream_rec.live.writing.profiles import Origins, ProfileWriter
from stream_rec.schema.events import BadRecord, EventBatch, Rejection
from stream_rec.settings import Settings
from stream_rec.sources.presets.cloudevents import Headers
from stream_rec.sources.topics import EntryReader, EventReader, Records
from stream_rec.store import Store
from stream_rec.store.retractions import TooManyRules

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
    headers: Sequence[Headers] = ()  # only where the topic's source reads them


class Ingestor:
    """`dead_letter` must return only once Kafka has the letters."""

    def __init__(
        self, settings: Settings, store: Store, dead_letter: Callable[[list[DeadLetter]], None]
    ) -> None:
        self._settings, self._store, self._dead_letter = settings, store, dead_letter
        unframe = unframer(settings.kafka_options)
        self._event_reader = cache(lambda topic: EventReader(settings, topic, unframe))
        self._entry_reader = cache(lambda topic: EntryReader(settings.sources.get(topic), unframe))
        self._target_of = cache(settings.target_of)
        self._marks = Marks(store)
        self._profiles = ProfileWriter(settings, store, self._marks)
        self._users = Users(settings, store)

    def resume(self, partition_id: str, log_start: int = 0) -> int:
        """Call on every assignment and after `Rewind`. Returns the offset to read from."""
        self._store.open()  # it may have come back empty, or with other settings
        return self._marks.resume(partition_id, log_start)

    def reads_headers(self, topic: str) -> bool:
        return topic in self._settings.sources and self._settings.sources[topic].preset == "cloudevents"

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
        by_target = defaultdict(list)
        for chunk in sorted(chunks, key=attrgetter("topic")):
            if chunk.offsets:
                by_target[self._target_of(chunk.topic)].append(chunk)
        for chunk in by_target["items"]:
            self._apply_items(chunk)
        for chunk in by_target["users"]:
            self._apply_user_changes(chunk)
        shards = self._apply_events(by_target["events"]) if by_target["events"] else []
        ends = _ends(chunks)
        self._store.progress.announce(ends, shards)
        self._marks.applied |= ends

    def _apply_events(self, chunks: list[Chunk]) -> list[int]:
        sizes = [len(chunk.offsets) for chunk in chunks]
        batches, rejections, merges, times = [], [], [], list[float]()
        for topic, group in groupby(chunks, attrgetter("topic")):
            records = _records(list(group))
            batch, refused, merged = self._event_reader(topic).read(records)
            batches.append(replace(batch, positions=batch.positions + len(times)) if times else batch)
            rejections += [one._replace(position=one.position + len(times)) for one in refused]
            merges += merged
            times += records.times
        for merge in merges:  # first, since nothing looks at a record again once its offset is committed
            self._users.apply(merge)
        self._reject(chunks, rejections)
        ends = _ends(chunks)
        partition_ids = np.array([list(ends).index(chunk.partition_id) for chunk in chunks]).repeat(sizes)
        offsets = np.concatenate([chunk.offsets for chunk in chunks])
        return self._profiles.write(
            EventBatch.joined(batches), rejections, Origins(ends, partition_ids, offsets, np.array(times))
        ).shards

    def _apply_items(self, chunk: Chunk) -> None:
        changes, rejections = self._entry_reader(chunk.topic).items(_records([chunk]))
        while True:
            view = self._store.catalogue.view([chunk.partition_id])
            self._marks.check([view])
            first = np.searchsorted(chunk.offsets, view.marks[chunk.partition_id] or 0)
            fresh = {position: change for position, change in changes.items() if position >= first}
            commit, refused = write_items(
                self._store, view, fresh, chunk.times, self._settings.limits.max_items
            )
            refused += [rejection for rejection in rejections if rejection.position >= first]
            self._reject([chunk], refused)
            commit.count(view.keys.counters, Counter(f"items_{_outcome(one)}" for one in refused))
            if self._marks.commit([commit], {chunk.partition_id: chunk.end})[0]:
                return

    def _apply_user_changes(self, chunk: Chunk) -> None:
        """These need no offsets, since applying one again changes nothing."""
        changes, rejections = self._entry_reader(chunk.topic).users(_records([chunk]))
        for position, of_record in changes.items():
            try:
                for change in of_record:
                    self._users.apply(change)
            except BadRecord as error:
                rejections.append(Rejection.of(position, error))
            except TooManyRules as error:
                rejections.append(Rejection(position, "too_large", str(error)))
        self._reject([chunk], rejections)

    def _reject(self, chunks: list[Chunk], rejections: list[Rejection]) -> None:
        """Positions count through the chunks, end to end. A record gives one letter, for its first fault."""
        faults = {one.position: one for one in reversed(rejections) if _outcome(one) == "rejected"}
        if not faults:
            return
        starts = list(accumulate((len(chunk.offsets) for chunk in chunks), initial=0))
        letters = []
        for position, code, reason, _ in reversed(faults.values()):
            number = bisect_right(starts, position) - 1
            c, at = chunks[number], position - starts[number]
            letters.append(
                DeadLetter(
                    c.topic, c.partition, c.offsets[at], c.keys[at], c.values[at], reason, code, c.times[at]
                )
            )
        self._dead_letter(letters)


def _outcome(rejection: Rejection) -> str:
    return "ignored" if rejection.code == "ignored" else "rejected"


def _ends(chunks: list[Chunk]) -> dict[str, int]:
    return {chunk.partition_id: chunk.end for chunk in chunks}


def _records(chunks: list[Chunk]) -> Records:
    columns = ((chunk.values, chunk.keys, chunk.times, chunk.headers) for chunk in chunks)
    return Records(*(list(chain.from_iterable(column)) for column in zip(*columns, strict=True)))
