"""The scripts in workers/."""

import sys
from pathlib import Path

from stream_rec.local.processes import stop
from tests.support.polling import eventually
from tests.support.roles import spawn

WORKERS = Path(__file__).parents[2] / "workers"


def test_each_script_plays_its_role_and_stops_cleanly(settings, store, process_group, tmp_path):
    log = tmp_path / "workers.log"
    running = {
        role: spawn(process_group, role, settings, log, [sys.executable, WORKERS / f"{role}.py"])
        for role in ("ingest", "rank", "train", "monitor")
    }

    def beating():
        return {beat["role"]: beat["pid"] for beat in store.workers.read().values()}

    def ended():
        return any(process.poll() is not None for process in running.values())

    try:
        eventually(lambda: len(beating()) == len(running) or ended(), 200)
        assert beating() == {role: process.pid for role, process in running.items()}, log.read_text()
    finally:
        stop(running.values(), grace_seconds=60)
    assert [process.returncode for process in running.values()] == [0] * len(running), log.read_text()
