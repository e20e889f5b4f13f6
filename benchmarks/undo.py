"""Retract one hour of a large state, while a probe user's list keeps being timed.

python -m benchmarks.undo [LOG]
"""

import argparse
import json
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.logs import DAYS, LARGE, START, locate
from benchmarks.rig import Rig, Spent, command, drop_backlog, wait_until
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.store.snapshots import COUNTS, recount_of

HOUR = START + DAYS * 86400 // 2


def probe(rig: Rig, stop: threading.Event, at: float) -> list[float]:
    """Milliseconds from sending an event to its user's list, five times a second."""
    waits: list[float] = []
    while not stop.wait(0.2):
        user, began = f"probe-{at}-{len(waits)}", time.monotonic()
        event = {"user_id": user, "item_id": "1", "event": "click", "timestamp": at}
        rig.publisher.publish(rig.settings.topics.events, [(None, json.dumps(event).encode())], wait=False)
        wait_until(lambda key=rig.store.keys.users.of(user): rig.store.lists.read([key])[0], pause=0.005)  # noqa: B008
        waits.append((time.monotonic() - began) * 1000)
    return waits


def report(spent: Spent) -> None:
    print(f"{spent.output.strip()} It took {spent.seconds:.1f} s and {spent.megabytes:.0f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", nargs="?", default=LARGE, help="USERSxITEMSxEVENTS")
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        store, stop = rig.store, threading.Event()
        command(rig.settings, "import", locate(parser.parse_args().log, Path(folder)))
        drop_backlog(store)
        Checkpoints(rig.settings, store).write()
        store.models.freeze()  # the refit that follows is an ordinary one, and is timed elsewhere
        for role in ("ingest", "rank", "train"):
            rig.start(role)
        wait_until(lambda: store.lists.read([store.keys.trending])[0])
        hour = ("retract", "--since", HOUR, "--until", HOUR + 3600)
        report(command(rig.settings, *hour, "--dry-run"))
        with ThreadPoolExecutor(1) as pool:
            probing, began = pool.submit(probe, rig, stop, START + DAYS * 86400), time.monotonic()
            try:
                report(command(rig.settings, *hour))
                wait_until(lambda: recount_of(store.snapshots.manifest(COUNTS)))
                wait_until(lambda: all(beat.get("recount", 1) for beat in store.workers.read().values()))
                print(f"recounted and loaded after {time.monotonic() - began:.1f} s in all")
            finally:
                stop.set()
        print({f"{role} peak MB": round(rig.peak(role)) for role in ("train", "rank")})
        waits = probing.result()
        print(
            f"{len(waits)} probes meanwhile, ms at p50, p99 and most:",
            np.percentile(waits, [50, 99, 100]).round(),
        )


if __name__ == "__main__":
    main()
