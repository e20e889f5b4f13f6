"""Real servers, workers and commands on loopback, with their CPU time and memory. Linux only."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import httpx
import psutil

from benchmarks.brokers import emptied_broker
from stream_rec.kafka.publisher import Publisher
from stream_rec.kafka.topic_check import prepare_topics
from stream_rec.local.broker_process import BrokerProcess
from stream_rec.local.environment import environment
from stream_rec.local.processes import ProcessGroup, stop
from stream_rec.local.supervisor import command_of
from stream_rec.local.valkey import LOOPBACK, Valkey, free_port
from stream_rec.settings import Settings
from stream_rec.store import Store
from tests.support.servers import Cluster

Figures = dict[str, float]

# Runs a command, and then leaves what the kernel knows of its memory in the file that is named first.
# The peak that `wait4` reports would be no lower than this process's own.
_MEASURED = """import atexit, pathlib, sys
from stream_rec.cli import main
atexit.register(lambda: pathlib.Path(sys.argv[1]).write_text(pathlib.Path("/proc/self/status").read_text()))
main(sys.argv[2:])"""


def wait_until(done: Callable[[], object], seconds: float = 600, pause: float = 0.1) -> None:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Nothing came of {seconds:g} s of waiting")
        time.sleep(pause)


def own_cpu_seconds(process: psutil.Process) -> float:
    """To the nanosecond, from the clock that `clock_getcpuclockid` would name. /proc counts in 10 ms."""
    return time.clock_gettime(~process.pid << 3 | 2)


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """With that of their children, ended or not, such as the forks in which Redis rewrites its log."""
    total = 0.0
    for process in processes:
        total += own_cpu_seconds(process) + sum(process.cpu_times()[2:4])
        for child in children_of(process):
            with suppress(psutil.Error, OSError):  # it has just ended
                total += cpu_seconds([child])
    return total


def children_of(process: psutil.Process) -> list[psutil.Process]:
    """Quicker than psutil's own, which reads every process of the machine."""
    children = []
    for listing in Path(f"/proc/{process.pid}/task").glob("*/children"):
        with suppress(psutil.Error, OSError):
            children += [psutil.Process(int(pid)) for pid in listing.read_text().split()]
    return children


def role_of(process: psutil.Process) -> str:
    return "redis" if "valkey" in process.name() else process.cmdline()[-1]


def peak_megabytes(process: psutil.Process) -> float:
    """The most resident memory that the process has had."""
    return _peak_in(Path(f"/proc/{process.pid}/status"))


def _peak_in(status: Path) -> float:
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", status.read_text())
    return int(kilobytes) * 1024 / 1e6


def working_roles(store: Store, processes: Iterable[psutil.Process | subprocess.Popen[bytes]]) -> set[str]:
    """The roles of those processes that have loaded their state."""
    pids, beats = {process.pid for process in processes}, store.workers.read().values()
    return {beat["role"] for beat in beats if beat["pid"] in pids and "progress" not in beat}


def wait_for_lists(store: Store) -> None:
    """Until no user waits for a list, and none is being ranked."""
    wait_until(lambda: not any(store.queue.backlog().values()), pause=0.05)


def wait_for_quiet(store: Store) -> None:
    """Until the backlog is done, and also the similar-item lists that follow a start or new events."""
    written = [-1, store.counters()["lists:similar"]]
    while written[-1] != written[-2]:
        wait_for_lists(store)
        time.sleep(1.5)  # a worker adds to the totals once a second
        written.append(store.counters()["lists:similar"])


def drop_backlog(store: Store) -> None:
    """Leave no user waiting for a list, as after an import all do."""
    store.connection.run(
        [("UNLINK", key) for keys in store.shards.keys for key in (keys.changed, keys.stale)]
    )


def check_totals(store: Store, events: int) -> None:
    counters = store.counters()
    if counters["applied"] + counters["duplicate"] + counters["rejected"] != events:
        raise RuntimeError(f"Of {events} events, Redis has {counters}")


class Spent(NamedTuple):
    output: str
    seconds: float
    cpu_seconds: float  # with that of its forks
    megabytes: float  # at its peak, without its forks


def command(settings: Settings, *arguments: object, meanwhile: Callable[[], object] | None = None) -> Spent:
    """Run `stream-rec` to its end. It must succeed. `meanwhile` is called over and over."""
    with tempfile.TemporaryDirectory() as folder:
        status, output, errors = (Path(folder, name) for name in ("status", "output", "errors"))
        line = [sys.executable, "-P", "-c", _MEASURED, status, *map(str, arguments)]
        began = time.perf_counter()
        with output.open("wb") as out, errors.open("wb") as err:
            process = subprocess.Popen(line, env=environment(settings), stdout=out, stderr=err)
        while not (ended := os.wait4(process.pid, os.WNOHANG if meanwhile else 0))[0] and meanwhile:
            meanwhile()
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(ended[1])
        if process.returncode:
            raise RuntimeError(f"{arguments} failed:\n{output.read_text()}{errors.read_text()}")
        return Spent(output.read_text(), seconds, ended[2].ru_utime + ended[2].ru_stime, _peak_in(status))


class Rig:
    """A broker and a Valkey with persistence, whose data `up` can take over from `folder`.

    With `cluster`, there are three Valkey nodes. `fields` are settings.
    """

    def __init__(self, folder: Path, cluster: bool = False, **fields: Any) -> None:
        self._folder, self._cluster, self._fields = folder, cluster, {"http": {"port": free_port()}} | fields
        self._running: dict[str, list[subprocess.Popen[bytes]]] = {}

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._group = cleanup.enter_context(closing(ProcessGroup()))
            nodes = (
                Cluster(self._folder, self._group).nodes
                if self._cluster
                else [Valkey(self._folder / "valkey", self._group)]
            )
            self._running["redis"] = [node.process for node in nodes]
            self.settings = Settings(
                data_dir=self._folder, **{"redis": nodes[0].url} | emptied_broker() | self._fields
            )
            if self.settings.kafka is None:
                broker = BrokerProcess(self._folder / "broker", self._group, self.settings)
                self.settings, self._running["broker"] = broker.settings, [broker.process]
                cleanup.callback(broker.stop)
            else:
                prepare_topics(self.settings)
            cleanup.callback(lambda: self.stop(*reversed(self._running)))
            self.store = Store(self.settings, patience=120).open()
            self.publisher = Publisher(self.settings, self.store, patience=120)
            self.url = f"http://{LOOPBACK}:{self.settings.http.port}"
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self, role: str, command: list[str] | None = None) -> None:
        """Start one more worker of a role and wait until it works, or any other `command` under that name."""
        with (self._folder / f"{role}.log").open("ab") as log:
            process = self._group.spawn(
                command or command_of(role), env=environment(self.settings), stdout=log, stderr=log
            )
        self._running.setdefault(role, []).append(process)

        def works() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"The {role} worker ended:\n{Path(log.name).read_text()[-2000:]}")
            return bool(working_roles(self.store, [process]))

        if command is None:
            wait_until(works)
        if role == "serve":
            wait_until(lambda: httpx.get(f"{self.url}/readyz", trust_env=False, timeout=60).is_success)

    def stop(self, *roles: str) -> None:
        for role in roles:
            stop(self._running.pop(role), grace_seconds=30)

    def processes(self, *roles: str) -> list[psutil.Process]:
        return [psutil.Process(process.pid) for role in roles for process in self._running[role]]

    def cpu(self, *roles: str) -> float:
        return cpu_seconds(self.processes(*roles))

    def peak(self, role: str) -> float:
        """In MB."""
        return max(map(peak_megabytes, self.processes(role)))
