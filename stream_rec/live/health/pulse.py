"""A worker's sign of progress, for its own probes and for the monitor."""

import os
import secrets
import socket
import time
from contextlib import suppress
from typing import Any

from stream_rec.live.pacing import Every
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable


class Pulse:
    """`about` goes with every heartbeat, and `info` is what the last one added to it."""

    def __init__(self, role: str, settings: Settings) -> None:
        self.role = role
        # Containers can share both a host name and a process id.
        self.name = f"{role}-{secrets.token_hex(4)}:{os.getpid()}"
        self.about: dict[str, Any] = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "started": time.time(),
        }
        self.info: dict[str, Any] = {}
        self._store = Store(settings)
        self._limit = settings.monitoring.silent_seconds
        self._sending = Every(1)
        self._last: float | None = None

    def beat(self, **info: Any) -> None:
        """Call on each turn of a healthy loop. Once a second, `info` goes to Redis with the heartbeat."""
        self._last, self.info = time.monotonic(), info
        if self._sending.due():
            self._send(info)

    def ready(self) -> bool:
        return self._last is not None and time.monotonic() - self._last < self._limit

    def close(self) -> None:
        """Sign off, so that the worker is missed at once and is reported as stopped rather than as silent."""
        if self._last is not None:
            last_progress, self._last = time.time() - (time.monotonic() - self._last), None
            self._send({"stopped": last_progress})
        self._store.close()

    def _send(self, info: dict[str, Any]) -> None:
        with suppress(Unavailable):
            self._store.workers.beat(self.role, self.name, info | self.about)
