"""The whole system as `up` runs it: start-up, idle cost, lookups and freshness."""

import json
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
import numpy as np
import psutil
import redis

from benchmarks import freshness
from benchmarks.brokers import emptied_broker
from benchmarks.rig import Figures, cpu_seconds, wait_until
from stream_rec import Client
from stream_rec.local.environment import environment
from stream_rec.local.processes import stop
from stream_rec.schema.events import EventBatch
from stream_rec.settings import Settings, load_settings
from stream_rec.store import Store
from stream_rec.store.snapshots import MODEL

IDLE_SECONDS = 15
LOOKUPS = 2000


class Running(NamedTuple):
    settings: Settings
    store: Store
    url: str
    process: psutil.Process
    start_seconds: float

    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children()]


@contextmanager
def up(folder: Path, **fields: Any) -> Iterator[Running]:
    """`stream-rec up` on the state in `folder`. It writes endpoints.json when it is ready."""
    folder.mkdir(exist_ok=True)
    endpoints = folder / "endpoints.json"
    endpoints.unlink(missing_ok=True)
    command = [sys.executable, "-m", "stream_rec", "up", "--data-dir", str(folder), "--port", "0"]
    fields = emptied_broker() | fields
    with (folder / "up.log").open("ab") as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, env=environment(Settings(**fields)), stdout=log, stderr=log)
    try:
        wait_until(endpoints.exists, pause=0.02)
        seconds, settings = time.perf_counter() - began, load_settings(data_dir=folder)
        url = json.loads(endpoints.read_text())["http"]
        yield Running(settings, Store(settings), url, psutil.Process(process.pid), seconds)
    finally:
        stop([process], grace_seconds=60)


def wait_for_quiet(running: Running) -> None:
    """Until the backlog and the similar-item lists that follow a start are done."""
    written = [-1, running.store.counters()["lists"]]
    while written[-1] != written[-2]:
        time.sleep(3)
        written.append(running.store.counters()["lists"])


def start_and_idle(running: Running) -> Figures:
    wait_for_quiet(running)
    before = cpu_seconds(running.processes())
    time.sleep(IDLE_SECONDS)
    idle = (cpu_seconds(running.processes()) - before) / IDLE_SECONDS
    return {"start_seconds": running.start_seconds, "idle_percent": 100 * idle}


def with_lists(running: Running, users: list[str]) -> list[str]:
    """Have these users ranked, and return those who then have a list."""
    running.store.queue.add(users)
    wait_until(lambda: not any(running.store.queue.backlog().values()))
    cached = running.store.lists.read([running.store.keys.users.of(user) for user in users])
    return [user for user, found in zip(users, cached, strict=True) if found]


def lookups(running: Running, users: list[str]) -> Figures:
    """The median over rounds that take turns, so that both meet the same noise."""
    url, prefix = str(running.settings.redis), running.store.keys.users.prefix
    client, bare = Client(url), redis.Redis.from_url(url)

    def micros(lookup: Callable[[str], object]) -> float:
        began = time.perf_counter()
        for user in random.choices(users, k=LOOKUPS):
            lookup(user)
        return (time.perf_counter() - began) / LOOKUPS * 1e6

    rounds = [
        (micros(client.recommend), micros(lambda user: msgpack.unpackb(bare.get(prefix + user))))
        for _ in range(9)
    ]
    return dict(zip(("lookup_us", "bare_lookup_us"), np.median(rounds, axis=0).tolist(), strict=True))


def freshness_while_refitting(folder: Path, batch: EventBatch, users: list[str], seconds: float) -> Figures:
    """The load is the log's own users and items, drawn at random. The trainer refits as often as it will."""

    def next_event() -> tuple[str, str]:
        return random.choice(batch.users), random.choice(batch.items)

    def version() -> int:
        manifest = running.store.snapshots.manifest(MODEL)
        return manifest.details["version"] if manifest else 0

    with up(folder, training={"interval_seconds": 0.5}) as running:
        probes = with_lists(running, users)
        freshness.measure(running.settings, next_event, probes, 3)  # the trainer starts on these events
        before = version()
        millis = freshness.measure(running.settings, next_event, probes, seconds)
        p50, p99 = np.percentile(millis, [50, 99]).tolist()
        return {
            "fresh_p50": p50,
            "fresh_p99": p99,
            "fresh_max": millis.max(),
            "fresh_refits": version() - before,
        }
