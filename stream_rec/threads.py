"""Work in threads that never hold up the end of the process."""

import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_thread(job: Callable[[], R]) -> Future[R]:
    """Start a job, in the caller's context variables."""
    future: Future[R] = Future()

    def work() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(work,), daemon=True).start()
    return future


@contextmanager
def abandoning_threads() -> Iterator[None]:
    """Around all of a process's work. If that ends well, the process exits with 0 and no teardown.

    Python's teardown ends a daemon thread wherever it next asks for the GIL. If that is inside C++ code, as
    in a fit, the process aborts. The exit handlers that were registered during the work still run.
    """
    ended_well = False

    def exit_now() -> None:
        if ended_well:
            with suppress(OSError):
                sys.stdout.flush()
                sys.stderr.flush()
            os._exit(0)

    atexit.register(exit_now)
    yield
    ended_well = True


class Cores:
    """Runs at most `count` jobs at a time. With one core there is no thread, and the caller runs them.

    Jobs gain from it as far as they release the GIL, as numpy and kernels with `nogil` do.
    """

    def __init__(self, count: int = 1) -> None:
        self._alone, self._free = count == 1, threading.Semaphore(count)

    def start(self, job: Callable[[], R]) -> Callable[[], R]:
        """Returns a function to call once, which waits for the job's result."""

        def in_turn() -> R:
            with self._free:
                return job()

        return job if self._alone else in_thread(in_turn).result

    def map(self, work: Callable[[T], R], things: Sequence[T]) -> Iterator[R]:
        """The results in the order of `things`."""
        results = deque(self.start(partial(work, thing)) for thing in things)
        while results:
            yield results.popleft()()


ONE_CORE = Cores()
