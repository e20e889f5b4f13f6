"""What feeds and their rules cost on a large catalogue: in the engine, as a page, and in cache hits.

python -m benchmarks.feeds [--users 100000 --items 1000000 --events 2000000]
"""

import argparse
import json
import random
import tempfile
import threading
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks.logs import TASTE_ITEMS, generate
from benchmarks.rig import Figures, Rig, command, wait_for_lists
from stream_rec import Client
from stream_rec.engine.engine import Engine
from stream_rec.engine.feeds.feed import Feeds
from stream_rec.engine.query import Query, Subject
from stream_rec.feed_names import PERSONAL
from stream_rec.live.follower import Follower
from stream_rec.settings import Settings
from stream_rec.signals.batches import span
from stream_rec.signals.records import Profiles

COUNTRIES = ["de", "fr", "us", "gb", "br", "in", "jp", "es"]
FILTER = "in_stock AND price < 80 AND user.country IN countries AND creator != user.id"
RULES = {
    "boost": [{"when": "original", "factor": 1.5}],
    "cap": [{"by": "creator", "at_most": 2, "within": 10}],
}
FEEDS = {
    "ruled": {"filter": FILTER, "cached": True} | RULES,
    "narrow": {"filter": "price < 0.1"},
    "because": {"source": "because", "filter": "in_stock"},
    "resume": {"source": "continue"},
    "new": {"source": "newest", "filter": "published_at > now - 7 * 86400"},
    "genre": {"source": "trending", "filter": "'genre3' IN tags"},
}
ROWS = ["ruled", "because", "resume", "new", "genre"]
SAMPLE = 2400  # users that are asked for
EDITS_A_SECOND, EDIT_SECONDS = 100, 40


def catalogue(users: int, items: int) -> pl.DataFrame:
    """One user in ten is a creator. One item in ten is out of stock, and each is in half the countries."""
    rng, ids = np.random.default_rng(0), np.arange(items)
    markets = ["|".join(name for bit, name in enumerate(COUNTRIES) if bits >> bit & 1) for bits in range(256)]
    return pl.DataFrame(
        {
            "item_id": ids,
            "tags": [f"shelf{n % max(items // TASTE_ITEMS, 1)}|genre{n % 19}" for n in range(items)],
            "published_at": int(time.time()) - rng.integers(60, 5 * 365 * 86400, items),
            "price": (100 * rng.random(items)).round(2),
            "in_stock": rng.random(items) < 0.9,
            "original": rng.random(items) < 0.1,
            "creator": rng.integers(0, users // 10, items) * 10,
            "countries": pl.Series(markets).gather(rng.integers(1, 256, items)).str.split("|"),
        }
    )


def engine_cost(engine: Engine, settings: Settings, profiles: Profiles, users: list[str]) -> Figures:
    """Microseconds of CPU for a list: the medians of rounds that take turns, on other users each time."""
    subjects = [Subject(user, {"country": COUNTRIES[int(user) % 7]}) for user in users]
    feeds, figures, rounds = Feeds(settings).shared, dict[str, list[float]](), 6
    size = len(users) // rounds
    for begin in range(0, size * rounds, size):
        part, theirs = span(profiles, begin, begin + size), subjects[begin : begin + size]
        for name in (PERSONAL, *FEEDS):
            began = time.process_time()
            engine.lists(
                feeds[name],
                span(part, 0, size // 2),
                theirs[: size // 2],
                Query(50, to_cache=True),
                time.time(),
            )
            middle = time.process_time()
            for row in range(size // 2, size):
                engine.lists(feeds[name], part[row], theirs[row : row + 1], Query(), time.time())
            for how, seconds in (("batched", middle - began), ("alone", time.process_time() - middle)):
                figures.setdefault(f"{name.strip('~')}_{how}_us", []).append(seconds / (size / 2) * 1e6)
    medians = {name: float(np.median(values)) for name, values in figures.items()}
    return medians | {
        f"ruled_{how}_ratio": medians[f"ruled_{how}_us"] / medians[f"personal_{how}_us"]
        for how in ("batched", "alone")
    }


class _Http:
    """One kept connection, with as little as possible of the client's own time in each call."""

    def __init__(self, port: int) -> None:
        self._connection = HTTPConnection("127.0.0.1", port, timeout=600)

    def __call__(self, method: str, path: str, body: Any = None) -> Any:
        self._connection.request(method, path, None if body is None else json.dumps(body).encode())
        response = self._connection.getresponse()
        answer = json.loads(response.read())
        if response.status != 200:
            raise RuntimeError(f"{path} answered {answer}")
        return answer


def latencies(name: str, call: Callable[[str], object], users: list[str]) -> Figures:
    """One call at a time. The first 200 warm the masks, and the very first is given apart."""
    millis = []
    for user in users:
        began = time.perf_counter()
        call(user)
        millis.append((time.perf_counter() - began) * 1000)
    p50, p90 = np.percentile(millis[200:], [50, 90]).tolist()
    return {f"{name}_first_ms": millis[0], f"{name}_p50_ms": p50, f"{name}_p90_ms": p90}


def hit_rates(rig: Rig, users: list[str], pick: Callable[[], int]) -> Figures:
    """The share of top tens that come from the cache, while picked items get a new price and stock."""
    port, http, edits = rig.settings.http.port, _Http(rig.settings.http.port), 0
    rig.store.queue.add(users)
    wait_for_lists(rig.store)
    began = time.monotonic()

    def edit() -> None:
        nonlocal edits
        post = _Http(port)
        while time.monotonic() < began + EDIT_SECONDS:
            changes = [
                {"price": round(100 * random.random(), 2), "in_stock": random.random() < 0.9}
                for _ in range(10)
            ]
            post("POST", "/v1/items", [{"item_id": pick(), "attributes": change} for change in changes])
            edits += len(changes)
            time.sleep(max(began + edits / EDITS_A_SECOND - time.monotonic(), 0))

    (editor := threading.Thread(target=edit)).start()
    hits: dict[str, list[bool]] = {"plain": [], "ruled": []}
    while editor.is_alive():
        for name, query in (("plain", ""), ("ruled", "&feed=ruled")):
            hits[name].append(
                http("GET", f"/v1/recommendations?user_id={random.choice(users)}{query}")["cached"]
            )
        time.sleep(0.005)
    return {f"{name}_hit_rate": float(np.mean(found)) for name, found in hits.items()} | {
        "edits_a_second": edits / EDIT_SECONDS
    }


def measure(folder: Path, users: int, items: int, events: int) -> Figures:
    log = generate(users, items, events)
    log.write_parquet(folder / "events.parquet")
    catalogue(users, items).write_parquet(folder / "items.parquet")
    sample = [str(user) for user in random.Random(0).sample(range(users), min(SAMPLE, users))]
    with Rig(folder, feeds=FEEDS) as rig, threadpool_limits(1):
        settings, store = rig.settings, rig.store
        rig.start("ingest")
        for arguments in (
            ["items", folder / "items.parquet"],
            ["import", folder / "events.parquet"],
            ["train"],
        ):
            command(settings, *arguments)
        profiles = Profiles.unpack([store.shards.user(user)[0] for user in sample])
        figures = engine_cost(Follower(settings, store).engine, settings, profiles, sample)

        rig.start("serve")
        http = _Http(settings.http.port)
        for user in sample:
            http("PUT", f"/v1/users?user_id={user}", {"attributes": {"country": COUNTRIES[int(user) % 7]}})
        rows = [{"feed": name, "k": 10} for name in ROWS]
        figures |= latencies(
            "page", lambda user: http("POST", "/v1/page", {"user_id": user, "rows": rows}), sample
        )
        figures |= latencies(
            "why", lambda user: http("GET", f"/v1/why?user_id={user}&item_id={user}&feed=ruled"), sample[:400]
        )
        with Client(str(settings.redis)) as client:
            figures |= latencies("client_plain", client.recommend, sample)
            figures |= latencies("client_ruled", lambda user: client.recommend(user, feed="ruled"), sample)

        rig.start("rank")
        taken = log["item_id"].to_numpy()[: events - items]
        for how, pick in (
            ("any", lambda: random.randrange(items)),
            ("used", lambda: int(random.choice(taken))),
        ):
            figures |= {f"{how}_{name}": value for name, value in hit_rates(rig, sample, pick).items()}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--events", type=int, default=2_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        figures = measure(Path(name), options.users, options.items, options.events)
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
