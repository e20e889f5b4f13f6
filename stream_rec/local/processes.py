"""Child processes that cannot outlive their parent."""

import signal
import subprocess
import time
from collections.abc import Iterable, Sequence
from typing import Any

# Its standard input is a pipe from the parent, which the kernel closes however the parent ends. If that
# comes without a goodbye line, the group first gets a second's notice, in which Valkey writes out its log.
_GUARD = ["/bin/sh", "-c", "trap '' HUP INT TERM; read _ || { kill -s TERM 0; sleep 1; }; kill -s KILL 0"]


class ProcessGroup:
    """A process group of its own, with a guard that kills the whole group when this process is gone.

    The terminal's Ctrl-C does not reach the group, so the parent decides the order in which children stop.
    """

    def __init__(self) -> None:
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        self._id = self._guard.pid

    def spawn(self, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """Start `command` in the group. `options` are those of `subprocess.Popen`."""
        self.keep_guard()
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=self._id, **options)

    def keep_guard(self) -> None:
        """Replace the guard if something killed it."""
        if self._guard.poll() is None:
            return
        try:
            self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=self._id)
        except PermissionError:  # it was the last member, so the group ended with it
            self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
            self._id = self._guard.pid

    def close(self) -> None:
        """Kill whatever is left in the group."""
        self.keep_guard()
        self._guard.communicate(b"\n")


def stop(processes: Iterable[subprocess.Popen[bytes]], grace_seconds: float = 10.0) -> None:
    """Ask all the processes to end, kill those still there after the grace period, and reap them."""
    running = [process for process in processes if process.poll() is None]
    for process in running:
        process.terminate()
        process.send_signal(signal.SIGCONT)  # a frozen process cannot act on SIGTERM
    deadline = time.monotonic() + grace_seconds
    for process in running:
        try:
            process.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
