"""Real servers and worker processes on loopback, with their CPU time and memory."""

import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import psutil

from benchmarks.brokers import emptied_broker
from stream_rec.kafka.publisher import Publisher
from stream_rec.kafka.topic_check import prepare_topics
from stream_rec.local.broker_process import BrokerProcess
from stream_rec.local.environment import environment
from stream_rec.local.processes import ProcessGroup, stop
from stream_rec.local.supervisor import command_of
from stream_rec.local.valkey import Valkey
from stream_rec.settings import Settings
from stream_rec.store import Store

Figures = dict[str, float]


def wait_until(done: Callable[[], object], seconds: float = 600, pause: float = 0.1) -> None:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Nothing came of {seconds:g} s of waiting")
        time.sleep(pause)


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """With that of their finished children, such as the forks in which Redis rewrites its log."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def role_of(process: psutil.Process) -> str:
    return "redis" if "valkey" in process.name() else process.cmdline()[-1]


def peak_megabytes(process: psutil.Process) -> float:
    """The most resident memory that the process has had. Linux only."""
    [line] = [
        line for line in Path(f"/proc/{process.pid}/status").read_text().splitlines() if "VmHWM" in line
    ]
    return int(line.split()[1]) * 1024 / 1e6


class Rig:
    """A broker and a Valkey with persistence, whose data `up` can take over from `folder`."""

    def __init__(self, folder: Path, **fields: Any) -> None:
        self._folder, self._fields = folder, fields
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        self._cleanup = cleanup = ExitStack()
        self._group = cleanup.enter_context(closing(ProcessGroup()))
        valkey = Valkey(self._folder / "valkey", self._group)
        self._running["redis"] = valkey.process
        cleanup.callback(valkey.stop)
        self.settings = Settings(
            data_dir=self._folder, **{"redis": valkey.url} | emptied_broker() | self._fields
        )
        if self.settings.kafka is None:
            broker = BrokerProcess(self._folder / "broker", self._group, self.settings)
            self.settings, self._running["broker"] = broker.settings, broker.process
            cleanup.callback(broker.stop)
        else:
            prepare_topics(self.settings)
        cleanup.callback(lambda: self.stop(*self._running))
        self.store = Store(self.settings).open()
        self.publisher = Publisher(self.settings, self.store, patience=120)
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self, role: str, command: list[str] | None = None) -> None:
        """Start a role and wait until it works, or start any other `command` under that name."""
        with (self._folder / f"{role}.log").open("ab") as log:
            process = self._group.spawn(
                command or command_of(role), env=environment(self.settings), stdout=log, stderr=log
            )
        self._running[role] = process
        if command is None:
            wait_until(lambda: any(name.endswith(f":{process.pid}") for name in self.store.workers.read()))

    def stop(self, *roles: str) -> None:
        stop([self._running.pop(role) for role in roles], grace_seconds=30)

    def process(self, role: str) -> psutil.Process:
        return psutil.Process(self._running[role].pid)

    def cpu(self, *roles: str) -> float:
        return cpu_seconds(map(self.process, roles))
