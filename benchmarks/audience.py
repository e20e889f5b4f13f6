"""The time and memory of an audience and of `export-lists`, with a plain list and under a feed.

    python -m benchmarks.audience [USERSxITEMSxEVENTS]

The blend is learned on a sample of the users, which is quicker and makes a list no cheaper.
"""

import argparse
import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.logs import TASTE_ITEMS, locate
from benchmarks.rig import Rig, peak_megabytes, wait_until
from benchmarks.undo import command
from stream_rec.live.catalogue import write_items
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.local.environment import environment
from stream_rec.local.valkey import free_port
from stream_rec.roles.train.fitting import Fit, refit
from stream_rec.roles.train.leasing import holding, training_lease
from stream_rec.schema.accounts import Account
from stream_rec.schema.items import parse_item

COUNTRIES = [f"C{number}" for number in range(20)]
BLEND_EVENTS = 30_000
FEEDS = {
    "mail": {
        "filter": "user.country IN countries AND price < 80",
        "boost": [{"when": "price < 10", "factor": 1.5}],
        "cap": [{"by": "maker", "at_most": 2}],
    },
    "nobody": {"filter": "user.country = 'nowhere'"},  # the worst case, in which every user is judged
}


def describe(rig: Rig, users: int, items: int) -> None:
    """Give every item and every user attributes, straight in Redis."""
    store, tastes = rig.store, max(items // TASTE_ITEMS, 1)
    for begin in range(0, items, 5000):
        changes = [
            parse_item(
                {
                    "item_id": n,
                    "tags": [f"shelf{n % tastes}"],
                    "attributes": {
                        "price": n % 97,
                        "maker": f"m{n % 997}",
                        "countries": COUNTRIES[n % 3 :: 3],
                    },
                }
            )
            for n in range(begin, min(begin + 5000, items))
        ]
        view = store.catalogue.view()
        store.commit([write_items(store, view, dict(enumerate(changes)), [0] * len(changes), items)[0]])
    accounts = [Account(stated={"country": (1.0, country)}).pack() for country in COUNTRIES]
    for shard, names in store.shards.group(map(str, range(users))).items():
        pairs = (part for name in names for part in (name, accounts[int(name) % len(accounts)]))
        store.connection.call("HSET", store.shards.keys[shard].accounts, *pairs)


def fit(rig: Rig) -> None:
    settings, store, lease = rig.settings, rig.store, training_lease(rig.store)
    limits = settings.limits.model_copy(update={"max_training_events": BLEND_EVENTS})
    for chosen, kind in (
        (settings.model_copy(update={"limits": limits}), Fit.BLEND),
        (settings, Fit.VECTORS),
    ):
        lease.acquire()
        holding(lease, lambda chosen=chosen, kind=kind: refit(chosen, store, lease, kind), lambda: True)


def read_meanwhile(url: str, stop: threading.Event) -> list[float]:
    """The milliseconds of each list, asked for 50 times a second."""
    waits: list[float] = []
    with httpx.Client(base_url=url) as http:
        while not stop.wait(0.02):
            answer = http.get("/v1/recommendations", params={"user_id": len(waits)}).raise_for_status()
            waits.append(answer.elapsed.total_seconds() * 1000)
    return waits


def audiences(rig: Rig) -> None:
    url, stop = f"http://127.0.0.1:{rig.settings.http.port}", threading.Event()
    rig.start("serve")
    with httpx.Client(base_url=url, timeout=600) as http, ThreadPoolExecutor(1) as pool:
        wait_until(lambda: http.get("/readyz").is_success)
        http.get("/v1/audience", params={"item_id": 0}).raise_for_status()  # compiles, after an install
        reading = pool.submit(read_meanwhile, url, stop)
        try:
            for asked in ({}, {"k": 10_000}, {"feed": "mail"}, {"feed": "nobody"}):
                cpu, seconds = rig.cpu("serve", "redis"), []
                for item in (1, 70, 500):
                    answer = http.get("/v1/audience", params={"item_id": item, "k": 1000} | asked)
                    seconds.append(answer.raise_for_status().elapsed.total_seconds())
                cpu = (rig.cpu("serve", "redis") - cpu) / len(seconds)
                found = len(answer.json()["users"])
                print(
                    f"audience {asked}: {found} users in at most {max(seconds):.2f} s, {cpu:.2f} CPU-s each"
                )
        finally:
            stop.set()
        print(
            "lists meanwhile, ms at p50, p99 and most:",
            np.percentile(reading.result(), [50, 99, 100]).round(),
        )
    print(f"serve's peak: {peak_megabytes(rig.process('serve')):.0f} MB")
    rig.stop("serve")


def export(rig: Rig, path: Path, *options: str) -> None:
    """Memory is that of the command and its forks together, with each shared page counted once."""
    began, cpu, peak = time.monotonic(), rig.cpu("redis") + sum(os.times()[2:4]), 0
    arguments = [sys.executable, "-m", "stream_rec", "export-lists", str(path), *options]
    with psutil.Popen(arguments, env=environment(rig.settings)) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(one.memory_full_info().pss for one in (process, *process.children())))
            time.sleep(0.25)
    seconds, cpu = time.monotonic() - began, rig.cpu("redis") + sum(os.times()[2:4]) - cpu
    size = path.stat().st_size / 1e6
    print(f"export {options}: {seconds:.1f} s, {cpu:.1f} CPU-s, {peak / 1e6:.0f} MB; a file of {size:.0f} MB")


def prepare(rig: Rig, folder: Path, size: str) -> None:
    print("import", command(rig, "import", locate(size, folder))[0])
    describe(rig, *map(int, size.split("x")[:2]))
    Checkpoints(rig.settings, rig.store).write()
    fit(rig)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", nargs="?", default="1000000x100000x7000000", help="USERSxITEMSxEVENTS")
    size = parser.parse_args().size
    with (
        tempfile.TemporaryDirectory() as name,
        Rig(Path(name), feeds=FEEDS, http={"port": free_port()}) as rig,
    ):
        prepare(rig, Path(name), size)
        audiences(rig)
        export(rig, Path(name, "lists.csv"))
        export(rig, Path(name, "lists.parquet"), "--feed", "mail")


if __name__ == "__main__":
    main()
