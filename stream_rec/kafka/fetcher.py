"""Fetch large batches through aiokafka, from exactly the offsets asked for.

This file, aiokafka_mends.py and faust_app.py hold every use of a private name of aiokafka or Faust.
Both are pinned.
"""

import asyncio
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from stream_rec.errors import StreamRecError
from stream_rec.kafka.aiokafka_login import login
from stream_rec.kafka.aiokafka_mends import mend
from stream_rec.kafka.clients import group_id, servers
from stream_rec.kafka.topics import Partition
from stream_rec.settings import Settings

_IDLE_SECONDS = 0.5  # a fetch returns after this even with nothing, so that the caller keeps turning
# Batches share their fixed cost by resting in between: this many times as long as the last one took, so less
# on a machine with room, and never so long that they are more than a cycle apart.
_REST, _CYCLE_SECONDS = 1.5, 0.012
_GATHER_SECONDS = 0.05  # how long to keep merging responses while the broker has more
_HEARD_SECONDS = 2.0
_COMMIT_SECONDS = 5.0
_REFUSALS = (  # these end a worker that is starting, and are waited out by one that has worked
    errors.GroupAuthorizationFailedError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidSessionTimeoutError,
    errors.TopicAuthorizationFailedError,
    errors.UnsupportedCodecError,
)


@dataclass
class Run:
    """All that a partition holds from offset `start` up to `end`. Not every offset has a record."""

    start: int
    end: int
    records: list[Any] = field(default_factory=list)


@dataclass
class Fetch:
    """`generation` counts this worker's assignments; `assigned` is None between two of them.

    `quiet` partitions were just heard from and have nothing new. `out_of_range`: a position is gone.
    `withheld` counts the records that wait behind an open transaction. `error` is what went wrong,
    and `refused` says that it is Kafka's decision, which a new process would meet too.
    """

    generation: int
    assigned: frozenset[Partition] | None = None
    runs: dict[Partition, Run] = field(default_factory=dict)
    quiet: set[Partition] = field(default_factory=set)
    withheld: dict[Partition, int] = field(default_factory=dict)
    out_of_range: bool = False
    error: str | None = None
    refused: bool = False


def _has_more(states: Iterable[Any]) -> bool:
    """Whether the broker had more in any of these partitions than has been taken."""
    return any((state.lso or 0) > state.position for state in states)


class _PatientAssignor(RoundRobinPartitionAssignor):
    """The embedded broker turns away a member whose SyncGroup request comes after the leader's."""

    @classmethod
    def assign(cls, cluster: Any, members: Mapping[str, Any]) -> Any:
        if len(members) > 1:
            time.sleep(0.3)
        return super().assign(cluster, members)


class Fetcher:
    """A member of the ingest group. Create and call it in the loop that is to run its consumer."""

    def __init__(self, settings: Settings, in_memory: bool) -> None:
        options = settings.kafka_options
        session = options.session_timeout_seconds or (4 if in_memory else 10)
        self._limit = options.batch_records
        self.consumer = AIOKafkaConsumer(
            bootstrap_servers=servers(settings).replace(" ", "").split(","),
            client_id="stream-rec",
            group_id=group_id(settings),
            partition_assignment_strategy=[_PatientAssignor if in_memory else RoundRobinPartitionAssignor],
            isolation_level="read_committed",
            enable_auto_commit=False,
            auto_offset_reset="none",  # a silent reset would hide lost records and recreated topics
            fetch_max_wait_ms=250,
            fetch_max_bytes=8 * 2**20,
            session_timeout_ms=int(session * 1000),
            heartbeat_interval_ms=int(min(1, session / 4) * 1000),
            rebalance_timeout_ms=20_000,  # shorter than a stall
            request_timeout_ms=25_000,  # between the two
            metadata_max_age_ms=2000,  # how soon added partitions and new leaders are noticed
            **login(settings),
        )
        mend(self.consumer)
        self._has_worked = False
        self._assignment: Any = None
        self._generation = 0
        self._busy_at = self._committed_at = time.monotonic()
        self._committed: Mapping[Partition, int] = {}
        self._committing: asyncio.Task[None] | None = None

    async def fetch(self, generation: int, positions: Mapping[Partition, int]) -> Fetch:
        """Read on from `positions`, which cover the assignment of `generation` or are empty.

        If that is no longer the assignment, only the new one is reported. Nothing is ever skipped:
        asking for the same positions again gives the same records again.
        """
        fetch = Fetch(self._generation)
        try:
            self.consumer._coordinator.check_errors()  # the group stands still until its error is taken
            state = self.consumer._subscription
            assignment = state.subscription and state.subscription.assignment
            if assignment is None or not assignment.active or state.reassignment_in_progress:
                await asyncio.sleep(0.02)
                return fetch
            if assignment is not self._assignment:
                self._assignment = assignment
                self._generation += 1
            fetch = Fetch(self._generation, frozenset(Partition(*one) for one in assignment.tps))
            if generation != self._generation:
                return fetch
            if not positions:
                with state.fetch_context():  # a member that does not fetch is taken out of the group
                    await asyncio.sleep(0.1)
                return fetch
            self._commit_soon(positions)
            # A rebalance holds up `getmany` for as long as it lasts.
            async with asyncio.timeout(2 * _IDLE_SECONDS):
                await self._gather(fetch, positions)
        except errors.OffsetOutOfRangeError:
            fetch.out_of_range = True
        except _REFUSALS as error:
            fetch.error, fetch.refused = f"Kafka refuses the ingest consumer: {error}", True
            if not self._has_worked:
                raise StreamRecError(fetch.error) from None
            await asyncio.sleep(0.1)
        except (TimeoutError, errors.NoOffsetForPartitionError):
            pass
        except errors.KafkaError as error:
            fetch.error = f"Reading from Kafka fails: {error!r}"
            await asyncio.sleep(0.1)
        return fetch

    async def _gather(self, fetch: Fetch, positions: Mapping[Partition, int]) -> None:
        assignment = self._assignment
        states = {one: assignment.state_value(TopicPartition(*one)) for one in positions}
        for one, state in states.items():
            if not state.has_valid_position or state.position != positions[one]:
                self.consumer.seek(TopicPartition(*one), positions[one])
        took = time.monotonic() - self._busy_at
        if took < _CYCLE_SECONDS:
            await asyncio.sleep(min(_REST * took, _CYCLE_SECONDS - took))
        for state in states.values():
            state.resume()

        wait, count, deadline = _IDLE_SECONDS, 0, None
        while True:
            arrived = await self.consumer.getmany(timeout_ms=wait * 1000)
            if not assignment.active:
                return  # what arrived was read from the next assignment's positions
            for one, state in states.items():
                if state.position != positions[one]:
                    run = fetch.runs.setdefault(one, Run(positions[one], state.position))
                    run.end = state.position
                    run.records += arrived.get(one, ())
            count += sum(map(len, arrived.values()))
            deadline = deadline or time.monotonic() + _GATHER_SECONDS
            if not arrived or count >= self._limit or time.monotonic() > deadline:
                break
            if _has_more(states.values()):
                wait = 0.01
            elif time.time() - states[next(iter(arrived))].timestamp / 1000 > 0.003:
                wait = 0.001  # prefetched while the last batch was applied; more may have come since
            else:
                break

        if fetch.runs:
            self._busy_at = time.monotonic()
            if not _has_more(states.values()):
                # A prefetch now would bring only the next moment's records. The rest of the next batch
                # would then need a second fetch, or wait for a whole cycle.
                for state in states.values():
                    state.pause()
        since = (time.time() - _HEARD_SECONDS) * 1000
        for one, state in states.items():
            if (
                one not in fetch.runs
                and (state.timestamp or 0) > since
                and (state.lso or 0) <= state.position
            ):
                fetch.quiet.add(one)
                if state.lso is not None and 0 <= state.lso < state.highwater:
                    fetch.withheld[one] = state.highwater - state.lso
        self._has_worked |= len(fetch.runs) + len(fetch.quiet) == len(states)

    def _commit_soon(self, positions: Mapping[Partition, int]) -> None:
        """Copy the marks to the group's offsets. Only Kafka's own lag tools read them."""
        now = time.monotonic()
        due = now - self._committed_at > _COMMIT_SECONDS and positions != self._committed
        if due and (self._committing is None or self._committing.done()):
            self._committed_at = now
            self._committing = asyncio.create_task(self._commit(dict(positions)))

    async def _commit(self, positions: Mapping[Partition, int]) -> None:
        with suppress(errors.KafkaError):
            await self.consumer.commit({TopicPartition(*one): offset for one, offset in positions.items()})
            self._committed = positions
