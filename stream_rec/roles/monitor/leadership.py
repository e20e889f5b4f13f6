"""Which of several monitors reports."""

import time
from contextlib import suppress

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.json_topics import JsonTail
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable

_SLACK_SECONDS = 5


class Leadership:
    """The holder of a lease in Redis leads. While Redis is down or full, the metrics topic decides instead:
    the leader carries on, another steps in if it hears nobody, and of two the one with the later name yields.
    """

    def __init__(self, settings: Settings, store: Store, name: str) -> None:
        self._settings, self._name = settings, name
        self.seconds = 2 * settings.monitoring.interval_seconds + _SLACK_SECONDS
        self._lease = store.lease("monitor", self.seconds)
        self._tail: JsonTail | None = None
        self._heard_at = 0.0
        self._stepped_in_at = 0.0
        self.leading = False
        self.refusal: str | None = None  # why Redis did not take the last renewal

    @property
    def undisputed(self) -> bool:
        """Whether a rival that stepped in at the same moment would have been heard by now."""
        return self.leading and time.monotonic() - self._stepped_in_at > self.seconds / 2

    def renew(self) -> bool:
        """Call on every turn. Returns whether this monitor leads."""
        try:
            self.leading, self.refusal = self._lease.acquire(), None
        except Unavailable as error:
            self.refusal = str(error)
            with suppress(KafkaUnavailable):
                self._listen()
        else:
            self._stepped_in_at = 0.0
            self._stop_listening()
        return self.leading

    def close(self) -> None:
        self._stop_listening()
        with suppress(Unavailable):
            self._lease.release()

    def _listen(self) -> None:
        if self._tail is None:
            self._tail, self._heard_at = (
                JsonTail(self._settings, self._settings.topics.metrics),
                time.monotonic(),
            )
        now = time.monotonic()
        if rivals := {str(record.get("monitor")) for record in self._tail.poll(0)} - {self._name}:
            self._heard_at = now
            self.leading = self.leading and self._name < min(rivals)
        elif not self.leading and now - self._heard_at > self.seconds:
            self.leading, self._stepped_in_at = True, now

    def _stop_listening(self) -> None:
        if self._tail:
            self._tail.close()
            self._tail = None
