"""The Faust application: one agent that takes everything fetched, from all partitions, as one event.

Stock Faust delivers a record at a time, about 16,000 a second, and acknowledges an event even when
its agent raises. Here a single carrier message holds the whole batch, and Faust acknowledges nothing:
the marks in Redis alone say what has been applied.
"""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import faust
import uvloop
from faust.app.base import BootStrategy
from faust.tables.manager import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage
from mode.threads import WorkerThread

from stream_rec.kafka.fetcher import Fetch, Fetcher
from stream_rec.roles.ingest.intake import Intake
from stream_rec.settings import Settings


class _DaemonThread(WorkerThread):
    """A consumer that hangs must not keep the process from ending."""

    def start(self) -> None:
        self.daemon = True
        super().start()


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    """Runs aiokafka apart from the agent, so that a long batch does not cost the group membership."""

    Worker = _DaemonThread
    app: "IngestApp"
    fetcher: Fetcher

    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> Any:
        self.fetcher = Fetcher(self.app.settings, self.app.in_memory)
        return self.fetcher.consumer

    async def on_thread_stop(self) -> None:
        with suppress(asyncio.CancelledError):  # aiokafka leaks its own if it stops during an outage
            await super().on_thread_stop()


class _BatchConsumer(driver.Consumer):
    app: "IngestApp"
    _thread: _ConsumerThread
    _serial = itertools.count()  # Faust drops a message whose offset is below that of the one before

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, thread_loop=uvloop.new_event_loop(), beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, ConsumerMessage]]:
        app, intake = self.app, self.app.intake
        while not app.should_stop:
            fetch = await self._thread.call_thread(
                self._thread.fetcher.fetch, intake.generation, intake.positions
            )
            if not intake.observe(fetch) or app.rebalancing:
                continue
            tp = TP(*next(iter(fetch.runs)))
            app.applied.clear()
            yield tp, ConsumerMessage(
                *tp, next(self._serial), 0.0, 0, None, None, fetch, None, 0, 0, tp,
                generation_id=app.consumer_generation_id,
            )  # fmt: skip
            # Fetching only once the agent is done lets a backlog merge into the largest batches.
            with suppress(TimeoutError):  # Faust empties its queues when it rebalances
                async with asyncio.timeout(timeout):
                    await app.applied.wait()

    async def on_task_error(self, exc: BaseException) -> None:
        """Faust would restart the agent and carry on."""
        await self.app.crash(exc)

    async def perform_seek(self) -> None:
        """The fetcher seeks to the marks in Redis, never to the group's offsets."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's own check only logs, and it watches commits. The worker watches progress instead."""


class _NoTables(TableManager):
    async def on_start(self) -> None:
        """Skip the second that Faust waits for tables to be declared."""
        await self._update_channels()
        await self.recovery.start()
        # Faust would fetch only after the first assignment, and so never see why a join failed.
        await self.app._fetcher.maybe_start()  # type: ignore[attr-defined]


class _CarrierSchema(faust.Schema):
    def loads_value(self, app: Any, message: Any, **options: Any) -> Any:
        return message.value


class _ConsumeOnly(BootStrategy):
    enable_kafka_producer = False
    enable_web = False
    enable_sensors = False


class IngestApp(faust.App):
    """Create it inside the loop that is to run it. Any error in the agent crashes the whole app."""

    BootStrategy = _ConsumeOnly

    def __init__(self, settings: Settings, intake: Intake, in_memory: bool) -> None:
        super().__init__(
            f"{settings.namespace}.ingest",
            broker="kafka://",  # selects the driver; the fetcher has the addresses
            loop=asyncio.get_running_loop(),
            TableManager=_NoTables,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self.settings, self.intake, self.in_memory = settings, intake, in_memory
        self.applied = asyncio.Event()
        self.transport.Consumer = _BatchConsumer  # type: ignore[misc]
        batches = self.topic(*settings.input_topics, schema=_CarrierSchema(), acks=False)
        self.agent(batches, name="ingest")(self._ingest)

    async def _ingest(self, batches: faust.StreamT[Fetch]) -> None:
        async for batch in batches:
            self.intake.apply(batch)
            self.applied.set()

    def _create_directories(self) -> None:
        """With no tables there is nothing to keep, and the working folder may be read-only."""

    @property
    def failure(self) -> BaseException | None:
        return self._crash_reason
