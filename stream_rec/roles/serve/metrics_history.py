"""The latest records of the metrics topic, for the dashboard and `top`."""

import threading
import time
from collections import deque
from contextlib import closing, suppress
from typing import Any

from stream_rec.errors import StreamRecError
from stream_rec.kafka.json_topics import JsonTail
from stream_rec.live.health import VERSION
from stream_rec.settings import Settings

RECORDS = 300
_IDLE_SECONDS = 30
_FIRST_READ_SECONDS = 2


class MetricsHistory:
    """Thread-safe. It follows the topic only while someone asks, so a closed dashboard costs nothing."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._records: deque[dict[str, Any]] = deque(maxlen=RECORDS)
        self._lock = threading.Lock()
        self._follower: threading.Thread | None = None
        self._caught_up = threading.Event()
        self._asked_at = 0.0

    def since(self, at: float = 0) -> list[dict[str, Any]]:
        """The records after that time, oldest first. While Kafka is down, those already read."""
        with self._lock:
            self._asked_at = time.monotonic()
            if self._follower is None or not self._follower.is_alive():
                self._caught_up.clear()
                self._follower = threading.Thread(target=self._follow, name="metrics", daemon=True)
                self._follower.start()
        self._caught_up.wait(_FIRST_READ_SECONDS)
        with self._lock:
            return [record for record in self._records if record["at"] > at]

    def _follow(self) -> None:
        topic = self._settings.topics.metrics
        with suppress(StreamRecError), closing(JsonTail(self._settings, topic, RECORDS)) as tail:
            self._keep(list(tail.backlog()))
            self._caught_up.set()
            while time.monotonic() - self._asked_at < _IDLE_SECONDS:
                self._keep(tail.poll())
        self._caught_up.set()

    def _keep(self, records: list[dict[str, Any]]) -> None:
        with self._lock:
            for record in filter(is_report, records):
                if not self._records or record["at"] > self._records[-1]["at"]:
                    self._records.append(record)


def is_report(record: dict[str, Any]) -> bool:
    """Whether a record of the topic is one of ours, in the form that this release knows."""
    return record.get("version") == VERSION and isinstance(record.get("at"), float) and "alerts" in record
