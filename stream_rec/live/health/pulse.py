"""A worker's sign of progress, or its reason for making none, for its probes, its log and the monitor."""

import logging
import os
import secrets
import socket
import time
from contextlib import suppress
from typing import Any

from stream_rec.live.pacing import Every
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable
from stream_rec.store.format import FORMAT_VERSION

log = logging.getLogger(__name__)

LOADING = "Loading the counts, the catalogue and the model from Redis."
_REMINDER_SECONDS = 10


class Pulse:
    """`about` goes with every heartbeat, `info` is what the last one added, and `cause` is why it waits."""

    def __init__(self, role: str, settings: Settings) -> None:
        self.role = role
        # Containers can share both a host name and a process id.
        self.name = f"{role}-{secrets.token_hex(4)}:{os.getpid()}"
        self.about: dict[str, Any] = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "started": time.time(),
            "format": FORMAT_VERSION,  # a migration waits for no process but those of an older format
        }
        self.settings = settings  # those in force
        self.info: dict[str, Any] = {}
        self.cause: str | None = None
        self._since = 0.0  # epoch seconds when the present wait began
        self._reminder, self._logged = Every(_REMINDER_SECONDS), False
        self._store = Store(settings)
        self._limit = settings.monitoring.silent_seconds
        self._sending = Every(1)
        self._last: float | None = None

    def beat(self, waiting: str | None = None, **info: Any) -> None:
        """Call on each turn of a healthy loop. Once a second, `info` goes to Redis with the heartbeat.

        `waiting` is the cause, if some part of the work is held up while the rest goes on.
        """
        self._last, self.info = time.monotonic(), info
        self._note(waiting)
        if self._sending.due():
            self._send(info)

    def wait(self, cause: str) -> None:
        """Call on each turn that could do no work. The wait ends with the next `beat`.

        `cause` is a sentence for the operator, with no secret and no user id. It is logged every
        10 s and shown in the status, and a wait that lasts raises an alert.
        """
        self._note(cause)
        if self._sending.due():
            self._send({"progress": self._progress_at()})

    def use(self, settings: Settings, fingerprint: int) -> None:
        """These live settings are now in force here. A worker that has reported before says so at once."""
        self.settings, self.about["settings"] = settings, fingerprint
        if self.ready():
            self._send(self.info)

    def ready(self) -> bool:
        return self._last is not None and time.monotonic() - self._last < self._limit

    def close(self) -> None:
        """Sign off, so that the worker is missed at once and is reported as stopped rather than as silent."""
        if self._last is not None or self.cause:
            stopped, self._last, self.cause = self._progress_at(), None, None
            self._send({"stopped": stopped})
        self._store.close()

    def _progress_at(self) -> float:
        return self.about["started"] if self._last is None else time.time() - (time.monotonic() - self._last)

    def _note(self, cause: str | None) -> None:
        if cause and not self.cause:
            self._since = time.time()
        # Every start has a load, so only a long one is worth a warning.
        is_usual = cause == LOADING and time.time() - self._since < _REMINDER_SECONDS
        if cause and not is_usual and self._reminder.due():
            log.warning("Waiting for %.0f s: %s", time.time() - self._since, cause)
            self._logged = True
        elif not cause and self._logged:
            log.info("Working again after %.0f s.", time.time() - self._since)
            self._logged = False
        self.cause = cause

    def _send(self, info: dict[str, Any]) -> None:
        waiting = {"waiting": {"cause": self.cause, "since": round(self._since, 3)}} if self.cause else {}
        with suppress(Unavailable):
            self._store.workers.beat(self.role, self.name, info | waiting | self.about)
