"""One log, and what the parts of the benchmark share of it. Each thing is made once, when first needed."""

import json
import random
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks.logs import locate
from benchmarks.rig import (
    Figures,
    Rig,
    Spent,
    check_totals,
    command,
    drop_backlog,
    wait_until,
)
from benchmarks.up import Running, up
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.settings import Settings
from stream_rec.sources.files import EventLog, read_events
from stream_rec.store.snapshots import COUNTS, MODEL

SAMPLE = 4000


class Scene:
    """The state is the log imported and trained on, with a frozen model and no cached lists.

    It lies in `kept`, and the parts work on copies. `scratch` is for all that need not outlast this run.
    """

    def __init__(self, name: str, kept: Path, scratch: Path, runs: int) -> None:
        self.name, self.runs, self._kept, self._scratch = name, range(runs), kept, scratch
        self._imported = scratch / "imported"
        self._running: Running | None = None
        self._stopping = ExitStack()

    @cached_property
    def path(self) -> Path:
        return locate(self.name, self._scratch)

    @cached_property
    def log(self) -> EventLog:
        return read_events(self.path, Settings())

    @cached_property
    def users(self) -> list[str]:
        """Those of SAMPLE events that are drawn at random."""
        return list(dict.fromkeys(random.Random(0).choices(self.log.batch.users, k=SAMPLE)))

    def next_event(self) -> tuple[str, str]:
        """A user and an item, each as likely as in the log."""
        return random.choice(self.log.batch.users), random.choice(self.log.batch.items)

    @contextmanager
    def folder(self, with_state: bool = False) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._scratch) as name:
            if with_state:
                shutil.copytree(self._state(), Path(name, "valkey"))
            yield Path(name)

    @contextmanager
    def rig(self, with_state: bool = False, **options: Any) -> Iterator[Rig]:
        with self.folder(with_state) as folder, Rig(folder, **options) as rig:
            yield rig

    def running(self) -> Running:
        """An `up` on the state. It goes on for the next part that asks, unless `stop` comes first."""
        if self._running is None:
            folder = self._stopping.enter_context(self.folder(with_state=True))
            self._running = self._stopping.enter_context(up(folder))
        self._running.wait_until_idle()
        return self._running

    def stop(self) -> None:
        self._running = None
        self._stopping.close()

    def import_log(self) -> Spent:
        """Into an empty Redis, with no worker running. The state starts from the last such import."""
        shutil.rmtree(self._imported, ignore_errors=True)
        self._imported.mkdir()
        events = len(self.log)
        with self.folder() as folder:
            with Rig(folder) as rig:
                spent = command(rig.settings, "import", self.path)
                check_totals(rig.store, events)
            shutil.move(folder / "valkey", self._imported / "valkey")
        return spent

    def state_figures(self) -> Figures:
        """What the first fit took, and what the state weighs."""
        return json.loads(self._state().with_name("figures.json").read_text())

    def _state(self) -> Path:
        state = self._kept / "valkey"
        if not state.exists():
            if not self._imported.exists():
                self.import_log()
            with Rig(self._imported) as rig:
                figures = _finish_state(rig)
            self._kept.mkdir(parents=True, exist_ok=True)
            state.with_name("figures.json").write_text(json.dumps(figures))
            shutil.rmtree(partial := state.with_suffix(".partial"), ignore_errors=True)
            shutil.move(self._imported / "valkey", partial)
            partial.rename(state)
        return state


def _finish_state(rig: Rig) -> Figures:
    store, checkpoints = rig.store, Checkpoints(rig.settings, rig.store)
    checkpoints.write()
    checkpoints.trim()
    drop_backlog(store)
    fit = command(rig.settings, "train")
    store.models.freeze()

    def settled() -> bool:
        info = store.connection.client.info()
        return not any(info[name] for name in ("aof_rewrite_in_progress", "lazyfree_pending_objects"))

    wait_until(settled)
    store.connection.client.bgrewriteaof()  # so that each copy loads quickly
    wait_until(settled)
    snapshots = filter(None, map(store.snapshots.manifest, (COUNTS, MODEL)))
    return {
        "train_cpu_seconds": fit.cpu_seconds,
        "train_mb": fit.megabytes,
        "redis_gib": store.memory()[0][0] / 2**30,
        "snapshots_gib": sum(manifest.size for manifest in snapshots) / 2**30,
    }
