"""Open each view of the console in Chromium, on a large state.

    python -m benchmarks.console [USERSxITEMSxEVENTS] [--untrained]

Each time runs from asking for the view's address, in a new tab with an empty cache, until every card
has its data.
"""

import argparse
import json
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import Browser, sync_playwright

from benchmarks.logs import START, locate, sizes_of
from benchmarks.rig import Rig, command, drop_backlog
from stream_rec.live.checkpoints import Checkpoints

ROUNDS = 5
WORDS = 20_000
FEED = {
    "filter": "price < 50",
    "boost": [{"when": "price < 10", "factor": 2}],
    "cap": [{"by": "brand", "at_most": 2}],
}
VIEWS = {
    "Overview": "",
    "Feeds": "feeds",
    "One feed, with its preview": "feeds?name=home&user={n}",
    "Users": "users",
    "One user, with why not": "users?id={n}&feed=home&why=1{n}",
    "Items": "items",
    "A search that reads every title": "items?q=nothing{n}",
    "One item": "items?id={n}",
    "Data": "data",
    "Models": "models",
}
_FILLED = "() => document.querySelector('.card') && !document.querySelector('[aria-busy]')"


def catalogue(items: int, path: Path) -> Path:
    """Titles of three made-up words, one in a hundred with an accent, and two attributes."""
    random = np.random.default_rng(0)
    words = pl.Series([f"{'Wörd' if number % 300 == 0 else 'Word'}{number}" for number in range(WORDS)])
    first, second, third = (words.gather(random.integers(0, WORDS, items)) for _ in range(3))
    columns = {
        "item_id": np.arange(items),
        "title": first + " " + second + " " + third,
        "price": random.integers(1, 100, items),
        "brand": words.gather(random.integers(0, 1000, items)),
    }
    pl.DataFrame(columns).write_csv(path)
    return path


def seconds_to_open(browser: Browser, url: str) -> float:
    page = browser.new_page()
    page.goto(url, wait_until="commit")
    page.wait_for_function(_FILLED, timeout=120_000)
    seconds = page.evaluate("performance.now()") / 1000
    if errors := page.locator("main [role=alert]").all_inner_texts():
        raise SystemExit(f"{url} shows {errors}")
    page.close()
    return float(seconds)


def fill(rig: Rig, size: str, folder: Path, trained: bool) -> None:
    store = rig.store
    command(rig.settings, "import", locate(size, folder))
    drop_backlog(store)
    Checkpoints(rig.settings, store).write()
    rig.start("ingest")
    loaded = command(rig.settings, "items", catalogue(sizes_of(size)[1], folder / "items.csv"))
    print(f"`items` took {loaded.cpu_seconds:.0f} CPU-seconds and {loaded.megabytes:.0f} MB")
    bad = json.dumps({"user_id": "1", "item_id": "1", "event": "poke", "timestamp": START}).encode()
    rig.publisher.publish(rig.settings.topics.events, [(None, bad)] * 2000, wait=True)
    if trained:
        command(rig.settings, "train")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", nargs="?", default="1000000x1000000x7000000", help="USERSxITEMSxEVENTS")
    parser.add_argument("--untrained", action="store_true", help="Skip the fit, which takes the longest.")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Rig(Path(folder), feeds={"home": FEED}) as rig,
        sync_playwright() as playwright,
    ):
        fill(rig, options.size, Path(folder), not options.untrained)
        for role in ("monitor", "serve"):
            rig.start(role)
        url = rig.url
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        print(f"{'View':34}{'first, s':>10}{'median, s':>11}{'most, s':>9}{'server CPU, ms':>16}")
        for name, view in VIEWS.items():
            cpu = rig.cpu("serve", "redis")
            times = [seconds_to_open(browser, f"{url}/#/{view.format(n=n)}") for n in range(ROUNDS)]
            spent = 1000 * (rig.cpu("serve", "redis") - cpu) / ROUNDS
            print(f"{name:34}{times[0]:10.2f}{statistics.median(times):11.2f}{max(times):9.2f}{spent:16.0f}")
        page = browser.new_page()
        page.goto(f"{url}/#/items?id=0")
        began = time.monotonic()
        page.get_by_role("button", name="Find them").click()
        page.get_by_role("button", name="Find again").wait_for(timeout=600_000)
        print(f"An audience, which is found on request: {time.monotonic() - began:.1f} s")


if __name__ == "__main__":
    main()
