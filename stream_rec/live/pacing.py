"""Small tools for the workers' loops."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stream_rec.store import Unavailable

_RETRY_SECONDS = 0.25


def keep_trying(work: Callable[[], None], stop: threading.Event, report: Callable[[str], None]) -> None:
    """Call `work` over and over until `stop`, and wait out Redis's outages, giving `report` their cause."""
    while not stop.is_set():
        try:
            work()
        except Unavailable as error:
            report(str(error))
            stop.wait(_RETRY_SECONDS)


class Every:
    """Due at once, and then at most every so many seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._next = seconds, 0.0

    def due(self) -> bool:
        now = time.monotonic()
        if now < self._next:
            return False
        self._next = now + self._seconds
        return True


class Budget:
    """Holds background work to a share of the time, by a rest in proportion to each piece of it."""

    def __init__(self) -> None:
        self._next = 0.0

    def rest(self) -> float:
        """Seconds until more work is allowed."""
        return max(self._next - time.monotonic(), 0.0)

    @contextmanager
    def spending(self, share: float) -> Iterator[None]:
        began = time.monotonic()
        yield
        ended = time.monotonic()
        self._next = ended + min((ended - began) * (1 / share - 1), 1.0)
