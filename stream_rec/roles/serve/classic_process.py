"""The process that holds a server's classic models, so that a fit takes neither its GIL nor its memory.

The server sends it settings, and then calls to `ClassicModels`. Run as a module, this is that process.
"""

import logging
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from stream_rec.errors import StreamRecError
from stream_rec.live.health import logs
from stream_rec.live.pacing import Every
from stream_rec.roles.serve.classic_models import IDLE_SECONDS, ClassicModels
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable
from stream_rec.threads import in_thread

P = ParamSpec("P")
T = TypeVar("T")

_MODULE = "stream_rec.roles.serve.classic_process"
_TIDY_SECONDS = 1.0
_DYING_SECONDS = 5  # from closing its connection to leaving its status
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

log = logging.getLogger(_MODULE)


class ClassicProcess:
    """Starts with the first call, and again after it has died or been idle. It ends when this process does.

    Calls take turns. `tidy` and `close` wait for none.
    """

    def __init__(self) -> None:
        self._turn, self._closed, self._used_at = threading.Lock(), False, 0.0
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._settings: Settings | None = None  # those that it has

    def call(
        self,
        settings: Settings,
        method: Callable[Concatenate[ClassicModels, P], T],
        *arguments: P.args,
        **named: P.kwargs,
    ) -> T:
        """Other `settings` than last time drop the models. Raises StreamRecError."""
        with self._turn:
            process, connection = self._started()
            try:
                if settings is not self._settings:
                    connection.send(settings)
                    self._settings = settings
                connection.send((method, arguments, named))
                answer = connection.recv()
            except (EOFError, OSError):
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_DYING_SECONDS)
                self._stop()
                log.warning("%s", death := self._death(process.returncode))
                raise StreamRecError(death) from None
            self._used_at = time.monotonic()
        if isinstance(answer, StreamRecError):
            raise answer
        return answer

    def tidy(self) -> None:
        """End it once all of its models are idle, and reap it if it has died."""
        if self._turn.acquire(blocking=False):
            if self._has_died() or time.monotonic() - self._used_at > IDLE_SECONDS:
                self._stop()
            self._turn.release()

    def close(self) -> None:
        """A call that is under way fails."""
        self._closed = True
        if running := self._running:
            running[0].kill()
        with self._turn:
            self._stop()

    def _has_died(self) -> bool:
        return self._running is not None and self._running[0].poll() is not None

    def _started(self) -> tuple[subprocess.Popen[bytes], Connection]:
        if self._has_died():
            self._stop()
        if self._running is None:
            ours, theirs = Pipe()
            command = [sys.executable, "-P", "-m", _MODULE]
            try:
                with theirs:
                    process = subprocess.Popen(command, stdin=theirs.fileno(), env=os.environ | _ONE_THREAD)
            except OSError as error:
                raise StreamRecError(f"Cannot start a process for classic methods: {error}.") from None
            self._running = process, ours
        if self._closed:  # only now, since `close` may have looked just before the start
            self._running[0].kill()
        return self._running

    def _stop(self) -> None:
        if self._running:
            (process, connection), self._running, self._settings = self._running, None, None
            connection.close()
            process.kill()
            process.wait()

    def _death(self, status: int) -> str:
        if self._closed:
            return "The server is stopping."
        if status == -signal.SIGKILL:
            return (
                "The process that fits classic methods was killed, most likely for lack of memory. "
                "Try again, or lower `limits.max_sample_events`."
            )
        return f"The process that fits classic methods ended with status {status}. See the server's log."


def _yield_to_the_server() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the server answers Ctrl-C
    with suppress(OSError):  # where memory runs out, Linux is to kill this process first
        Path("/proc/self/oom_score_adj").write_text("1000")


def _receive(connection: Connection, messages: queue.SimpleQueue) -> None:
    """The kernel closes the connection however the server ends, and this process follows, even in a fit."""
    try:
        while True:
            messages.put(connection.recv())
    except (EOFError, OSError):
        os._exit(0)
    except Exception:
        log.exception("A call could not be read")
        os._exit(1)


def _answer(models: ClassicModels, method: Callable[..., Any], arguments: tuple, named: dict) -> Any:
    try:
        return method(models, *arguments, **named)
    except StreamRecError as error:
        return StreamRecError(str(error))
    except Exception as error:
        log.exception("A classic method failed")
        return StreamRecError(f"The classic method failed with {type(error).__name__}. See the server's log.")


def main() -> None:
    _yield_to_the_server()
    connection, messages, tidying = (
        Connection(sys.stdin.fileno()),
        queue.SimpleQueue[Any](),
        Every(_TIDY_SECONDS),
    )
    in_thread(lambda: _receive(connection, messages))
    logs.configure(settings := messages.get())
    store = Store(settings)
    models = ClassicModels(settings, store)
    while True:
        with suppress(queue.Empty):
            message = messages.get(timeout=_TIDY_SECONDS)
            if isinstance(message, Settings):
                models = ClassicModels(message, store)
            else:
                connection.send(_answer(models, *message))
        if tidying.due():
            with suppress(Unavailable):
                models.tidy()


if __name__ == "__main__":
    main()
