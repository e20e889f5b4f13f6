"""Apply fetched batches in order, from the marks in Redis, and start again from them after any fault."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.fetcher import Fetch, Run
from stream_rec.kafka.topics import Admin, Partition, TopicInfo
from stream_rec.roles.ingest.ingestor import Chunk, Ingestor, Rewind
from stream_rec.store import Store, Unavailable

log = logging.getLogger(__name__)

_TICK_SECONDS = 1.0
_RECHECK_SECONDS = 0.1  # the longest a batch may be applied after the topics' identities were seen
_RETRY_SECONDS = 0.25


class Intake:
    """Where this worker stands in each of its partitions.

    `positions` move only after Redis has taken a batch, and the next fetch starts from them, so a
    batch that goes astray anywhere in between is simply fetched again.
    """

    def __init__(self, admin: Admin, store: Store, ingestor: Ingestor) -> None:
        self._admin, self._store, self._ingestor = admin, store, ingestor
        self.generation = 0
        self.positions: dict[Partition, int] = {}
        self.healthy_at = float("-inf")  # monotonic time when every partition last moved or had nothing new
        self.blocked_at = float("-inf")  # and when Kafka or Redis last refused
        self.refusal = ""  # what they said then
        self._partition_ids: dict[Partition, str] = {}
        self._topics: dict[str, TopicInfo] = {}
        self._moved_at: dict[Partition, float] = {}
        self._checked_at = self._ticked_at = 0.0

    def observe(self, fetch: Fetch) -> bool:
        """Follow the assignment and keep house. Returns whether the fetch has a batch for `apply`."""
        if fetch.assigned is None:
            return False
        with self._recovering():
            if (
                fetch.generation != self.generation
                or fetch.assigned != self.positions.keys()
                or fetch.out_of_range
                or self._topics_changed(_RECHECK_SECONDS if fetch.runs else _TICK_SECONDS)
            ):
                self.generation = fetch.generation
                self._resume(fetch.assigned)
            else:
                if time.monotonic() - self._ticked_at >= _TICK_SECONDS:
                    self._ingestor.tick()
                    self._ticked_at = time.monotonic()
                self._moved(fetch.quiet)
                return bool(fetch.runs)
        return False

    def apply(self, fetch: Fetch) -> None:
        runs = {one: run for one, run in fetch.runs.items() if run.start == self.positions.get(one)}
        if fetch.generation != self.generation or not runs:
            return
        with self._recovering():
            self._ingestor.apply([self._chunk(one, run) for one, run in runs.items()])
            self.positions = self.positions | {one: run.end for one, run in runs.items()}
            self._moved(runs)

    def close(self) -> None:
        """Bring every mark up to date, so that the next worker has nothing to read twice."""
        with self._recovering():
            self._ingestor.tick()

    def _resume(self, assigned: frozenset[Partition]) -> None:
        self._forget()
        self._checked_at = time.monotonic()
        self._topics = self._admin.describe({one.topic for one in assigned})
        if gone := assigned - {one for topic in self._topics.values() for one in topic.partitions}:
            raise KafkaUnavailable(f"A partition of the topic {min(gone).topic} has been deleted.")
        marks = self._store.progress.read()
        self._partition_ids = {
            one: self._topics[one.topic].partition_id(one.partition, marks) for one in assigned
        }
        views = self._store.views(list(self._partition_ids.values()))
        highest = {
            one: max(view.marks[name] or 0 for view in views) for one, name in self._partition_ids.items()
        }
        for one in self._admin.shorter_than(highest):
            log.warning("Kafka cut %s[%d] back below its mark. Reading it again from its start.", *one)
            self._partition_ids[one] = self._topics[one.topic].partition_id(one.partition, marks, renew=True)
        starts = self._admin.starts(assigned)
        self.positions = {
            one: self._ingestor.resume(name, starts[one]) for one, name in self._partition_ids.items()
        }
        self._moved_at = {one: self._moved_at.get(one, self.healthy_at) for one in assigned}
        log.info("Reading %d partitions from the marks in Redis.", len(assigned))

    def _forget(self) -> None:
        for partition_id in self._partition_ids.values():
            self._ingestor.release(partition_id)
        self._partition_ids, self.positions = {}, {}

    def _topics_changed(self, max_age: float) -> bool:
        """Offsets in a recreated topic start again at 0, and no fetch says so."""
        if time.monotonic() - self._checked_at < max_age:
            return False
        self._checked_at = time.monotonic()
        return self._admin.describe(self._topics) != self._topics

    def _moved(self, partitions: Iterable[Partition]) -> None:
        now = time.monotonic()
        self._moved_at.update(dict.fromkeys(partitions, now))
        self.healthy_at = min(self._moved_at.values(), default=now)

    def _chunk(self, partition: Partition, run: Run) -> Chunk:
        records, now = run.records, time.time()
        return Chunk(
            partition_id=self._partition_ids[partition],
            topic=partition.topic,
            partition=partition.partition,
            offsets=[record.offset for record in records],
            values=[record.value for record in records],
            keys=[record.key for record in records],
            times=[ms / 1000 if (ms := record.timestamp or 0) > 0 else now for record in records],
            end=run.end,
        )

    @contextmanager
    def _recovering(self) -> Iterator[None]:
        try:
            yield
        except Rewind:
            log.warning("Redis no longer has all that this worker wrote. Reading again from its marks.")
            self._forget()
        except (Unavailable, KafkaUnavailable) as error:
            self._forget()
            self.blocked_at, self.refusal = time.monotonic(), str(error)
            time.sleep(_RETRY_SECONDS)
