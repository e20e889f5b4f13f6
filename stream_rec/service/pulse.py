"""A worker's sign of progress, for its own probes and for the monitor."""

import os
import socket
import time
from contextlib import suppress
from typing import Any

from stream_rec.service.pacing import Every
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable

READY_SECONDS = 15


class Pulse:
    def __init__(self, role: str, settings: Settings) -> None:
        self.role = role
        self.name = f"{role}@{socket.gethostname()}:{os.getpid()}"
        self._store = Store(settings)
        self._started = time.time()
        self._sending = Every(1)
        self._last: float | None = None

    def beat(self, **info: Any) -> None:
        """Call on each turn of a healthy loop. Once a second, `info` goes to Redis with the heartbeat."""
        self._last = time.monotonic()
        if self._sending.due():
            with suppress(Unavailable):
                self._store.workers.beat(self.role, self.name, info | {"started": self._started})

    def ready(self) -> bool:
        return self._last is not None and time.monotonic() - self._last < READY_SECONDS

    def close(self) -> None:
        """Sign off, so that a planned stop is not taken for a stall."""
        with suppress(Unavailable):
            self._store.workers.remove([self.name])
