"""The ingest role: run the Faust app, and end the process if it stops making progress."""

import gc
import logging
import threading
import time
from contextlib import closing, suppress

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.dead_letters import DeadLetterWriter
from stream_rec.live.health.pulse import Pulse
from stream_rec.live.shared_settings.backup import Backup
from stream_rec.live.shared_settings.following import LiveSettings
from stream_rec.roles.ingest.consumer import Consumer
from stream_rec.roles.ingest.faust_app import IngestApp
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable

_HEALTHY_SECONDS = 3.0
_FROZEN_SECONDS = 5.0
_YOUNG_OBJECTS = 200_000


class Stalled(StreamRecError):
    """The consumer stands still although Kafka and Redis answer. A new process will resume from the marks."""


def run(settings: Settings, stop: threading.Event, pulse: Pulse) -> None:
    """Ingest until `stop` is set. Outages of Kafka or Redis after the start are waited out."""
    for name in ("faust", "mode", IngestApp.__module__):
        logging.getLogger(name).setLevel(logging.ERROR)  # they narrate every start, stop and late timer
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # ten lines a second during an outage
    # A batch's records all go with it. By default, the collector would look through them again and again.
    gc.set_threshold(_YOUNG_OBJECTS)
    store = Store(settings).open()
    backup, shared = Backup(settings, store), LiveSettings(settings, store, pulse)
    backup.restore()  # first, so that a rebuild reads even its first record under the live settings
    shared.follow()
    letters, finish = DeadLetterWriter(settings, store), threading.Event()
    with closing(Consumer(shared.current, store, letters)) as consumer:
        for name, job in (("letters", letters.keep_delivering), ("settings", backup.keep_saving)):
            threading.Thread(target=job, args=[finish], name=name, daemon=True).start()
        try:
            _watch(consumer, shared, pulse, stop)
        finally:
            finish.set()


def _watch(consumer: Consumer, shared: LiveSettings, pulse: Pulse, stop: threading.Event) -> None:
    limit = shared.current.kafka_options.stall_seconds
    excused_at = now = time.monotonic()
    while not stop.wait(0.25 if pulse.ready() else 0.1):
        with suppress(Unavailable):  # the consumer meets the outage too, and reports it
            shared.follow(consumer.use)
        intake, holdups = consumer.intake, consumer.intake.holdups
        if consumer.outcome.done():
            consumer.outcome.result()
        before, now = now, time.monotonic()
        if now - before > _FROZEN_SECONDS:  # the whole process stood still, which is not the consumer's fault
            excused_at = now
        still = now - max(holdups.healthy_at, holdups.refused_at, excused_at, consumer.began)
        if now - holdups.healthy_at < _HEALTHY_SECONDS:
            pulse.beat(holdups.partial() or consumer.letters.trouble, partitions=len(intake.positions))
            continue
        if now - consumer.began > _HEALTHY_SECONDS:
            pulse.wait(holdups.cause())
        if still > limit / 2:
            try:
                consumer.lag.total()  # answers only if Redis and the leader of every partition do
            except (Unavailable, KafkaUnavailable):
                excused_at = time.monotonic()
            else:
                if still > limit:
                    stall = f"Ingest has not moved for {limit:g} s although Kafka and Redis answer."
                    raise Stalled(f"{stall} {holdups.cause()}")
                stop.wait(0.5)
