"""Apply fetched batches in order, from the marks in Redis, and start again from them after any fault."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.cuts import cut_back
from stream_rec.kafka.fetcher import Fetch, Run
from stream_rec.kafka.topics import Admin, Partition, TopicInfo
from stream_rec.roles.ingest.holdups import Holdups
from stream_rec.roles.ingest.ingestor import Chunk, Ingestor, Rewind
from stream_rec.roles.ingest.witnesses import Witnesses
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

    def __init__(self, admin: Admin, store: Store, ingestor: Ingestor, topic_names: list[str]) -> None:
        self._admin, self._store, self._ingestor = admin, store, ingestor
        self.next_ingestor = ingestor  # another thread may set it, and it takes over before the next batch
        self.topic_names = topic_names
        self.holdups = Holdups()
        self.generation = 0
        self.positions: dict[Partition, int] = {}
        self._partition_ids: dict[Partition, str] = {}
        self._topics: dict[str, TopicInfo] = {}
        self._leaders: dict[Partition, int] = {}
        self._witnesses = Witnesses(store)
        self._checked_at = self._ticked_at = 0.0

    def observe(self, fetch: Fetch) -> bool:
        """Follow the assignment and keep house. Returns whether the fetch has a batch for `apply`."""
        self.holdups.observe(fetch, self.positions)
        if fetch.assigned is None:
            return False
        with self._recovering():
            if (ingestor := self.next_ingestor) is not self._ingestor:
                self._tick()
                self._forget()
                self._ingestor = ingestor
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
                    self._tick()
                self.holdups.moved(fetch.quiet)
                return bool(fetch.runs)
        return False

    def apply(self, fetch: Fetch) -> None:
        runs = {one: run for one, run in fetch.runs.items() if run.start == self.positions.get(one)}
        if fetch.generation != self.generation or not runs:
            return
        with self._recovering():
            self._ingestor.apply([self._chunk(one, run) for one, run in runs.items()])
            self.positions = self.positions | {one: run.end for one, run in runs.items()}
            self.holdups.moved(runs)
            for one, run in runs.items():
                if run.records and not self._admin.in_memory:
                    self._witnesses.see(self._partition_ids[one], run.records[-1])

    def close(self) -> None:
        """Bring every mark up to date, so that the next worker has nothing to read twice."""
        with self._recovering():
            self._tick()

    def _tick(self) -> None:
        self._ingestor.tick()
        self._witnesses.save()
        self._ticked_at = time.monotonic()

    def _resume(self, assigned: frozenset[Partition]) -> None:
        self._forget()
        self._topics, self._leaders = self._survey()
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
        for one in self._cut_back(highest):
            log.warning("Kafka cut %s[%d] back below its mark. Reading it again from its start.", *one)
            self._partition_ids[one] = self._topics[one.topic].partition_id(one.partition, marks, renew=True)
        starts = self._admin.starts(assigned)
        self.positions = {
            one: self._ingestor.resume(name, starts[one]) for one, name in self._partition_ids.items()
        }
        self.holdups.assign(assigned)
        log.info("Reading %d partitions from the marks in Redis.", len(assigned))

    def _forget(self) -> None:
        for partition_id in self._partition_ids.values():
            self._ingestor.release(partition_id)
        self._partition_ids, self.positions = {}, {}

    def _topics_changed(self, max_age: float) -> bool:
        """Offsets start again in a recreated topic, and may go back under a new leader. No fetch says so."""
        if time.monotonic() - self._checked_at < max_age:
            return False
        topics, leaders = self._survey()
        moved = {
            one: at
            for one, at in self.positions.items()
            if leaders.get(one) not in (None, self._leaders.get(one))
        }
        self._leaders = leaders
        return topics != self._topics or bool(moved and self._cut_back(moved))

    def _survey(self) -> tuple[dict[str, TopicInfo], dict[Partition, int]]:
        self._checked_at = time.monotonic()
        topics, leaders = self._admin.survey(self.topic_names)
        self.holdups.missing = [name for name in self.topic_names if name not in topics]
        return topics, leaders

    def _cut_back(self, marks: Mapping[Partition, int]) -> set[Partition]:
        witnesses = {one: seen for one in marks if (seen := self._witnesses.latest(self._partition_ids[one]))}
        return cut_back(self._admin, marks, witnesses)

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
            headers=[record.headers for record in records]
            if self._ingestor.reads_headers(partition.topic)
            else (),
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
            self.holdups.refused(str(error))
            time.sleep(_RETRY_SECONDS)
