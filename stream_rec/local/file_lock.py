"""A lock between the processes of one machine, which the kernel releases however its holder ends."""

import fcntl
import time
from typing import IO, Any


def lock(file: IO[Any], seconds: float) -> bool:
    """Lock `file` until every copy of its descriptor is closed. False if another holds it for this long."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.001)
        else:
            return True
