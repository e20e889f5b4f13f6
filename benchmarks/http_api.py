"""The HTTP API under a fixed rate of requests, and the time that each other kind of call takes.

    python -m benchmarks.http_api LOG [--seconds 10]

`load` and `calls` take any running system that has no key and may be changed: they add a few items,
events, users and a feed of their own. The module is not called `http`, which would hide Python's own from any
script in this folder.
"""

import argparse
import json
import random
import select
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import httpx
import numpy as np

from benchmarks.live import up, wait_for_quiet
from benchmarks.rig import Figures
from stream_rec.sources.files import read_events

CONNECTIONS = 64
RATES = {"cached": 4000, "ranked": 2000}  # requests a second
_LONG_AGO = 1_000_000  # an event at this time leaves the stream's clock alone


def drive(url: str, users: Sequence[str], rate: float, seconds: float, feed: str = "") -> Figures:
    """Ask for top tens on a fixed schedule.

    Latency runs from when a request was due, so waiting for a free connection counts, and a stall shows.
    """
    address = urlsplit(url)
    template = "GET /v1/recommendations?user_id={} HTTP/1.1\r\nHost: {}\r\n\r\n"
    requests = [
        template.format(quote(user, safe="") + (feed and f"&feed={feed}"), address.netloc).encode()
        for user in random.choices(users, k=int(rate * seconds))
    ]
    with ExitStack() as cleanup:
        idle = [
            cleanup.enter_context(socket.create_connection((address.hostname, address.port)))
            for _ in range(CONNECTIONS)
        ]
        busy: dict[socket.socket, tuple[float, bytearray]] = {}
        latencies: list[float] = []
        sent, cached, began = 0, 0, time.perf_counter()
        while len(latencies) < len(requests):
            while idle and sent < len(requests) and (due := began + sent / rate) <= time.perf_counter():
                connection = idle.pop()
                connection.sendall(requests[sent])
                busy[connection], sent = (due, bytearray()), sent + 1
            pause = began + sent / rate - time.perf_counter() if idle and sent < len(requests) else 1
            for connection in select.select(list(busy), [], [], max(pause, 0))[0]:
                due, response = busy[connection]
                response += (received := connection.recv(65536))
                if not received or not response.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(f"The server answered {bytes(response)!r}")
                if response.endswith((b'"cached":true}', b'"cached":false}')):
                    latencies.append(time.perf_counter() - due)
                    cached += response.endswith(b"true}")
                    del busy[connection]
                    idle.append(connection)
        took = time.perf_counter() - began
    millis = np.percentile(latencies, [50, 90, 99, 100]) * 1000
    figures = {"per_second": len(requests) / took, "from_cache": cached / len(requests)}
    return figures | dict(zip(("p50_ms", "p90_ms", "p99_ms", "max_ms"), millis.tolist(), strict=True))


def load(url: str, users: Sequence[str], seconds: float = 10) -> Figures:
    """`drive` at RATES, as `http_cached_*` and `http_ranked_*`. `from_cache` shows which path was taken."""
    users, figures = random.sample(users, min(len(users), 5000)), {}
    with httpx.Client(base_url=url, timeout=300, trust_env=False) as http:
        for path, rate in RATES.items():
            if path == "cached":  # waiting for an event rewrites its user's list
                shown = {"item_id": "benchmark", "event": "impression", "timestamp": _LONG_AGO}
                _post(http, "/v1/events", [shown | {"user_id": user} for user in users])
            else:  # a feed with no rules is the same list, and is not cached
                http.put("/v1/feeds", params={"name": path}, json={}).raise_for_status()
            feed = "" if path == "cached" else path
            drive(url, users, rate / 2, 2, feed)
            figures |= {
                f"http_{path}_{name}": value for name, value in drive(url, users, rate, seconds, feed).items()
            }
    return figures


def calls(url: str, users: Sequence[str]) -> Figures:
    """The median milliseconds of each kind of call, one at a time. The client's own time counts."""
    with httpx.Client(base_url=url, timeout=600, trust_env=False) as http:

        def get(path: str, **parameters: Any) -> Any:
            asked = {"user_id": random.choice(users)} | parameters
            return http.get(path, params=asked).raise_for_status().json()

        def recommend(**parameters: Any) -> Any:
            return get("/v1/recommendations", **parameters)

        def rerank(count: int) -> None:
            _post(http, "/v1/rerank", {"user_id": random.choice(users), "items": items[:count]})

        popular = get("/v1/trending", k=1000, details=True)["items"]
        items = [item["item_id"] for item in popular]
        tags = [tag for item in popular for tag in item["tags"]] or ["none"]
        cursors = {depth: recommend(k=depth)["next_cursor"] for depth in (10, 990)}
        repeated: dict[str, Callable[[], object]] = {
            "top_10": recommend,
            "top_1000": lambda: recommend(k=1000),
            "context_5": lambda: recommend(context=random.sample(items, 5)),
            "tag": lambda: recommend(tag=random.choice(tags)),
            "exclude_10": lambda: recommend(exclude=items[:10]),
            "exclude_1000": lambda: recommend(exclude=items),
            "page_2": lambda: recommend(cursor=cursors[10]),
            "page_100": lambda: recommend(cursor=cursors[990]),
            "diversity": lambda: recommend(diversity=0.5),
            "explain_10": lambda: recommend(explain=True),
            "explain_1000": lambda: recommend(explain=True, k=1000),
            "similar_items": lambda: get("/v1/similar-items", item_id=random.choice(items)),
            "rerank_10": lambda: rerank(10),
            "rerank_1000": lambda: rerank(1000),
            "similar_users": lambda: get("/v1/similar-users"),
            "item_knn": lambda: recommend(model="item-knn"),
            "export": lambda: get("/v1/users"),
        }
        figures = {"similar_users_first": _millis(repeated["similar_users"], 1)}
        figures |= {name: _millis(call, 31) for name, call in repeated.items()}
        figures |= _writes(http, items)
    return {f"http_{name}_ms": millis for name, millis in figures.items()}


def _writes(http: httpx.Client, items: list[str]) -> Figures:
    figures = {}
    for count in (1, 10_000):
        user = f"benchmark-{random.random()}"
        clicks = [
            {
                "user_id": user,
                "item_id": items[n % len(items)],
                "event": "click",
                "timestamp": _LONG_AGO + 60 * n,
            }
            for n in range(count)
        ]
        entries = [
            {"item_id": f"benchmark-{n}", "title": f"{user} {n}", "tags": [n % 50]} for n in range(count)
        ]
        steps: dict[str, Callable[[], object]] = {
            "events": lambda clicks=clicks: _post(http, "/v1/events", clicks),
            "erase": lambda user=user: http.delete("/v1/users", params={"user_id": user}).raise_for_status(),
            "items": lambda entries=entries: _post(http, "/v1/items", entries),
        }
        figures |= {f"{name}_{count}": _millis(step, 1) for name, step in steps.items()}
    return figures


def _post(http: httpx.Client, path: str, body: Any) -> None:
    http.post(path, params={"wait": True}, json=body).raise_for_status()


def _millis(call: Callable[[], object], times: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        call()
        return (time.perf_counter() - began) * 1000

    return statistics.median(once() for _ in range(times))


def _command(folder: Path, *arguments: object) -> None:
    command = [sys.executable, "-m", "stream_rec", *map(str, arguments[:1]), "--data-dir", str(folder)]
    subprocess.run([*command, "--", *map(str, arguments[1:])], check=True, stdout=subprocess.DEVNULL)


def recommend_command(folder: Path, users: Sequence[str]) -> Figures:
    """The wall time of `stream-rec recommend` against the `up` in this folder."""
    return {"recommend_command_ms": _millis(lambda: _command(folder, "recommend", random.choice(users)), 9)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", type=Path, help="An event log. An items.csv.gz beside it is loaded too.")
    parser.add_argument("--seconds", type=float, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, up(folder := Path(name)) as running:
        if (catalogue := options.log.with_name("items.csv.gz")).exists():
            _command(folder, "items", catalogue)
        _command(folder, "import", options.log)
        _command(folder, "train")
        wait_for_quiet(running)
        users = list(set(read_events(options.log, running.settings).batch.users))
        figures = load(running.url, users, options.seconds) | recommend_command(folder, users)
        figures |= calls(running.url, users)
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
