"""The ingest role: run the Faust app, and end the process if it stops making progress."""

import asyncio
import logging
import threading
import time
from concurrent.futures import Future

import uvloop

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.dead_letters import DeadLetterWriter
from stream_rec.kafka.lag import LagMeter
from stream_rec.kafka.topic_check import prepare_topics
from stream_rec.kafka.topics import Admin
from stream_rec.live.health.pulse import Pulse
from stream_rec.roles.ingest.faust_app import IngestApp
from stream_rec.roles.ingest.ingestor import Ingestor
from stream_rec.roles.ingest.intake import Intake
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable

_HEALTHY_SECONDS = 3.0
_FROZEN_SECONDS = 5.0
_STOP_SECONDS = 5.0


class Stalled(StreamRecError):
    """The consumer stands still although Kafka and Redis answer. A new process will resume from the marks."""


def run(settings: Settings, stop: threading.Event, pulse: Pulse) -> None:
    """Ingest until `stop` is set. Outages of Kafka or Redis after the start are waited out."""
    for name in ("faust", "mode", IngestApp.__module__):
        logging.getLogger(name).setLevel(logging.ERROR)  # they narrate every start, stop and late timer
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # ten lines a second during an outage
    store = Store(settings)
    store.open()
    prepare_topics(settings)
    admin = Admin(settings, timeout=3)
    letters = DeadLetterWriter(settings, store)
    intake = Intake(admin, store, Ingestor(settings, store, letters), settings.input_topics)

    finish = threading.Event()
    outcome: Future[None] = Future()
    consuming = _consume(settings, intake, admin.in_memory, finish, outcome)
    thread = threading.Thread(target=uvloop.run, args=[consuming], name="faust", daemon=True)
    thread.start()
    threading.Thread(target=letters.keep_delivering, args=[finish], name="letters", daemon=True).start()
    try:
        _watch(settings, intake, letters, LagMeter(settings, store), pulse, stop, outcome)
    finally:
        finish.set()
        thread.join(_STOP_SECONDS)  # leaving the group is a courtesy, and hangs while Kafka is down


async def _consume(
    settings: Settings, intake: Intake, in_memory: bool, finish: threading.Event, outcome: Future[None]
) -> None:
    try:
        app = IngestApp(settings, intake, in_memory)
        await app.start()
        while not finish.is_set() and not app.failure:
            await asyncio.sleep(0.2)
        if app.failure:
            outcome.set_exception(app.failure)
        else:
            intake.close()
        await app.stop()
    except Exception as error:
        if not outcome.done():
            outcome.set_exception(error)


def _watch(
    settings: Settings,
    intake: Intake,
    letters: DeadLetterWriter,
    lag: LagMeter,
    pulse: Pulse,
    stop: threading.Event,
    outcome: Future[None],
) -> None:
    limit, holdups = settings.kafka_options.stall_seconds, intake.holdups
    began = excused_at = now = time.monotonic()
    while not stop.wait(0.5 if pulse.ready() else 0.1):
        if outcome.done():
            outcome.result()
        before, now = now, time.monotonic()
        if now - before > _FROZEN_SECONDS:  # the whole process stood still, which is not the consumer's fault
            excused_at = now
        still = now - max(holdups.healthy_at, holdups.refused_at, excused_at)
        if now - holdups.healthy_at < _HEALTHY_SECONDS:
            pulse.beat(holdups.partial() or letters.trouble, partitions=len(intake.positions))
            continue
        if now - began > _HEALTHY_SECONDS:
            pulse.wait(holdups.cause())
        if still > limit / 2:
            try:
                lag.total()  # answers only if Redis and the leader of every partition do
            except (Unavailable, KafkaUnavailable):
                excused_at = time.monotonic()
            else:
                if still > limit:
                    stall = f"Ingest has not moved for {limit:g} s although Kafka and Redis answer."
                    raise Stalled(f"{stall} {holdups.cause()}")
                stop.wait(0.5)
