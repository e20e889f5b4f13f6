"""Keep one process running for each role."""

import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Any

from stream_rec.errors import StreamRecError
from stream_rec.local.environment import environment
from stream_rec.local.processes import ProcessGroup, stop
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable

log = logging.getLogger(__name__)

_MAX_PAUSE_SECONDS = 10.0
_SETTLED_SECONDS = 10.0  # a process that lasted this long is restarted at once
_FRESH_SECONDS = 10.0
_TRAINER_NICENESS = 10


def command_of(role: str) -> list[str]:
    # -P keeps a module in the user's working folder from shadowing one of ours.
    return [sys.executable, "-P", "-m", "stream_rec", *([] if role == "serve" else ["worker"]), role]


@dataclass
class _Child:
    process: subprocess.Popen[bytes]
    started_at: float
    heard_at: float
    pause: float = 0.0
    restart_at: float | None = None


class Supervisor:
    """`check` restarts the processes that have died or gone silent."""

    def __init__(
        self, settings: Settings, store: Store, group: ProcessGroup, output: IO[bytes] | None
    ) -> None:
        self._store, self._group, self._output = store, group, output
        self._environment = environment(settings)
        self._silence_limit = 2 * settings.kafka_options.stall_seconds
        self._began = time.time()  # an earlier `up` may have had the same process ids
        self._children: dict[str, _Child] = {}

    def start(self, roles: Iterable[str]) -> None:
        self._children |= {role: self._start(role) for role in roles}

    def ready(self) -> bool:
        """Whether every role started is making progress. Raises if one has ended."""
        for role, child in self._children.items():
            if (status := child.process.poll()) is not None:
                raise StreamRecError(f"The {role} process ended with status {status} while starting.")
        return self.all_working()

    def all_working(self) -> bool:
        """As `ready`, but one that has ended is left for `check` to restart."""
        working = {role for role, beat in self._beating().items() if "progress" not in beat}
        return working >= set(self._children)

    def check(self) -> None:
        now, beating = time.monotonic(), self._beating()
        for role, child in self._children.items():
            # If nobody is heard, the fault is Redis's.
            if role in beating or not beating:
                child.heard_at = now
            if child.process.poll() is None:
                if now - child.heard_at > self._silence_limit:
                    log.warning("The %s process has made no progress for %g s.", role, self._silence_limit)
                    child.process.kill()
            elif child.restart_at is None:
                settled = now - child.started_at > _SETTLED_SECONDS
                child.pause = 0.0 if settled else min(_MAX_PAUSE_SECONDS, 2 * child.pause or 0.5)
                child.restart_at = now + child.pause
                log.warning(
                    "The %s process ended with status %d. Restarting it.", role, child.process.returncode
                )
            if child.restart_at is not None and now >= child.restart_at:
                self._children[role] = self._start(role, child.pause)

    def stop(self) -> None:
        stop((child.process for child in self._children.values()), grace_seconds=6)

    def _start(self, role: str, pause: float = 0.0) -> _Child:
        process = self._group.spawn(
            command_of(role), env=self._environment, stdout=self._output, stderr=self._output
        )
        if role == "train":  # a refit must not delay events or lists
            niceness = os.getpriority(os.PRIO_PROCESS, 0) + _TRAINER_NICENESS
            os.setpriority(os.PRIO_PROCESS, process.pid, niceness)
        now = time.monotonic()
        return _Child(process, now, now, pause)

    def _beating(self) -> dict[str, dict[str, Any]]:
        """Each role's recent heartbeat. That of a process which is loading or waiting has `progress`."""
        try:
            beats = self._store.workers.read().values()
        except Unavailable:
            return {}
        since, host = time.time() - _FRESH_SECONDS, socket.gethostname()
        alive = {
            beat["pid"]: beat
            for beat in beats
            if beat["at"] > max(since, self._began) and beat["host"] == host and "stopped" not in beat
        }
        pids = {role: child.process.pid for role, child in self._children.items()}
        return {role: alive[pid] for role, pid in pids.items() if pid in alive}
