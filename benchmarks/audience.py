"""The time and memory of an audience and of `export-lists`, with a plain list and under a feed.

    python -m benchmarks.audience [USERSxITEMSxEVENTS]

The blend is learned on a sample of the users, which is quicker and makes a list no cheaper.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.attributes import FEEDS, describe
from benchmarks.http_api import reading_meanwhile
from benchmarks.logs import LARGE, locate, sizes_of
from benchmarks.rig import Rig, command
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.local.environment import environment

BLEND_EVENTS = 30_000


def audiences(rig: Rig) -> None:
    rig.start("serve")
    with httpx.Client(base_url=rig.url, timeout=600, trust_env=False) as http:
        http.get("/v1/audience", params={"item_id": 0}).raise_for_status()  # compiles, after an install
        with reading_meanwhile(rig.url, list(map(str, range(1000)))) as millis:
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
    print("lists meanwhile, ms at p50, p99 and most:", np.percentile(millis, [50, 99, 100]).round())
    print(f"serve's peak: {rig.peak('serve'):.0f} MB")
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
    command(rig.settings, "import", locate(size, folder))
    describe(rig.store, *(list(map(str, range(count))) for count in sizes_of(size)[:2]))
    Checkpoints(rig.settings, rig.store).write()
    command(rig.settings, "train")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", nargs="?", default=LARGE, help="USERSxITEMSxEVENTS")
    size = parser.parse_args().size
    with (
        tempfile.TemporaryDirectory() as name,
        Rig(Path(name), feeds=FEEDS, limits={"max_sample_events": BLEND_EVENTS}) as rig,
    ):
        prepare(rig, Path(name), size)
        audiences(rig)
        export(rig, Path(name, "lists.csv"))
        export(rig, Path(name, "lists.parquet"), "--feed", "mail")


if __name__ == "__main__":
    main()
