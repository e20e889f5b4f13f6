"""The body of /v1/status and of `stream-rec status`."""

import time
from contextlib import suppress
from typing import Any

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.lag import LagMeter
from stream_rec.live.health.alerts import Alert
from stream_rec.live.health.feeds import feed_totals
from stream_rec.live.health.reading import Reading
from stream_rec.settings import Settings
from stream_rec.store import Store

NOTE = "monitor"
KAFKA_SECONDS = 2.0
_FULL = 0.99


class Status:
    """Thread-safe, and meant to be kept: it holds a connection to Kafka."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self.store = settings, store
        self._meter = LagMeter(settings, store, KAFKA_SECONDS) if settings.kafka else None

    def read(self) -> dict[str, Any]:
        """Totals as of now, and the monitor's `recent` figures and `alerts`. Raises the store's Unavailable.

        `lag` is None if Kafka gives no answer within KAFKA_SECONDS. With no monitor at work, or no room
        in Redis for its report, `recent` is None and that is itself the one alert.
        """
        return self.report(self.reading())

    def report(self, reading: Reading) -> dict[str, Any]:
        note = self.store.note(NOTE)
        since, alert = note["at"] if note else reading.at, None
        if (reading.memory_share or 0) >= _FULL:
            message = "Redis is full. Ingest waits, and the monitor can report only to Kafka."
            alert = Alert("redis_memory", "", message, since)
        elif note is None or reading.at > note["valid_until"]:
            message = "No monitor is reporting, so no other alert can be raised."
            alert = Alert("worker_missing", "monitor", message, since)
        if alert:
            note = {"recent": None, "alerts": [alert.as_dict()]}
        return reading.totals(self.settings) | {
            "feeds": feed_totals(self.settings, self.store.feedback(self.settings.experiment.name)),
            "recent": note["recent"],
            "alerts": note["alerts"],
        }

    def reading(self) -> Reading:
        lag = None
        with suppress(KafkaUnavailable):
            lag = self._meter.total() if self._meter else None
        return Reading.take(self.store, lag)


def status(settings: Settings, store: Store) -> dict[str, Any]:
    """One `Status.read`."""
    return Status(settings, store).read()


def topic_rates(store: Store) -> dict[str, float | None]:
    """Records a second by input topic, as the monitor last measured them. Empty with no monitor at work."""
    note = store.note(NOTE)
    return note["recent"].get("records_per_second", {}) if note and time.time() <= note["valid_until"] else {}
