"""How long a change of the live settings takes, from its storing until all five roles report it."""

import json
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.rig import Figures, Rig
from stream_rec.live.agreement import wait_for_workers
from stream_rec.live.shared_settings.record import change_record
from stream_rec.roles.launch import ROLES
from stream_rec.settings.shared import Values

CHANGES = 10
_SETTLE_SECONDS = 5  # for ingest to be back in its group


def settings_change(folder: Path) -> Figures:
    with Rig(folder) as rig:
        for role in ROLES:
            rig.start(role)
        ranking = [_timed(rig, {"ranking": {"diversity": (n + 1) / 100}}) for n in range(CHANGES)]
        topics = [_timed(rig, {"events": {"topics": {f"clicks-{n}": "click"}}}) for n in range(CHANGES)]
    return {
        f"{name}_{figure.__name__}_seconds": round(figure(seconds), 3)
        for name, seconds in (("ranking", ranking), ("topics", topics))
        for figure in (statistics.median, max)
    }


def _timed(rig: Rig, values: Values) -> float:
    time.sleep(_SETTLE_SECONDS)
    began = time.perf_counter()
    _, record = change_record(rig.store, lambda stored: stored.after_apply(values))
    wait_for_workers(rig.settings, rig.store, "settings", lambda: record.fingerprint)
    return time.perf_counter() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(settings_change(Path(scratch)), indent=2))
