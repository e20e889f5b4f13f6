"""The whole system as `stream-rec up` runs it."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.brokers import emptied_broker
from benchmarks.rig import role_of, wait_for_lists, wait_for_quiet, wait_until, working_roles
from stream_rec.local.environment import environment
from stream_rec.local.processes import stop
from stream_rec.roles.launch import ROLES
from stream_rec.settings import Settings, load_settings
from stream_rec.store import Store


class Running(NamedTuple):
    settings: Settings
    store: Store
    url: str
    process: psutil.Process
    start_seconds: float

    def processes(self, *roles: str) -> list[psutil.Process]:
        return [process for process in self.process.children() if role_of(process) in roles]

    def wait_until_idle(self) -> None:
        """The trainer and the monitor start after `up` is ready."""
        wait_until(lambda: len(working_roles(self.store, self.process.children())) == len(ROLES))
        wait_for_quiet(self.store)

    def with_lists(self, users: list[str]) -> list[str]:
        """Have these users ranked, and return those who then have a list."""
        self.store.queue.add(users)
        wait_for_lists(self.store)
        cached = self.store.lists.read([self.store.keys.users.of(user) for user in users])
        return [user for user, found in zip(users, cached, strict=True) if found]


@contextmanager
def up(folder: Path, **fields: Any) -> Iterator[Running]:
    """On the state in `folder`. It writes endpoints.json when it is ready."""
    folder.mkdir(exist_ok=True)
    endpoints = folder / "endpoints.json"
    endpoints.unlink(missing_ok=True)
    command = [sys.executable, "-m", "stream_rec", "up", "--data-dir", str(folder), "--port", "0"]
    fields = emptied_broker() | fields
    with (folder / "up.log").open("ab") as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, env=environment(Settings(**fields)), stdout=log, stderr=log)
    try:
        wait_until(lambda: endpoints.exists() or process.poll() is not None, pause=0.02)
        if process.poll() is not None:
            raise RuntimeError(f"`up` ended:\n{Path(log.name).read_text()[-2000:]}")
        seconds, settings = time.perf_counter() - began, load_settings(data_dir=folder)
        url = json.loads(endpoints.read_text())["http"]
        yield Running(settings, Store(settings, patience=120), url, psutil.Process(process.pid), seconds)
    finally:
        stop([process], grace_seconds=60)
