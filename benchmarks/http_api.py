"""The HTTP API under a fixed rate of requests.

The module is not called `http`, which would hide Python's own from any script in this folder.
"""

import random
import select
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import quote, urlsplit

import httpx
import numpy as np

from benchmarks.rig import Figures
from benchmarks.scene import Scene

CONNECTIONS = 64
SECONDS = 3
RATES = {"cached": 4000, "ranked": 2000}  # requests a second
READS_A_SECOND = 50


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


def load(scene: Scene) -> Iterator[Figures]:
    """`drive` at RATES. A feed with no rules is the same list as the plain one, but is never cached."""
    running = scene.running()
    url, feeds = running.url, {"cached": "", "ranked": "ranked"}
    httpx.put(f"{url}/v1/feeds?name=ranked", json={}, timeout=60, trust_env=False).raise_for_status()
    for path, rate in RATES.items():
        users = running.with_lists(scene.users)
        drive(url, users, rate / 2, 1, feeds[path])
        for _ in scene.runs:
            figures = drive(url, users, rate, SECONDS, feeds[path])
            if abs(figures["from_cache"] - (path == "cached")) > 0.01:
                raise RuntimeError(f"The cache answered {figures['from_cache']:.0%} of the {path} lists")
            yield {f"http_{path}_{name}": value for name, value in figures.items()}


@contextmanager
def reading_meanwhile(url: str, users: Sequence[str]) -> Iterator[list[float]]:
    """Asks for lists while the block runs, and gives the milliseconds of each from when it was due."""
    millis: list[float] = []
    stop = threading.Event()

    def read(http: httpx.Client) -> None:
        due = time.perf_counter()
        while not stop.wait(max(due - time.perf_counter(), 0)):
            http.get("/v1/recommendations", params={"user_id": random.choice(users)}).raise_for_status()
            millis.append((time.perf_counter() - due) * 1000)
            due += 1 / READS_A_SECOND

    with httpx.Client(base_url=url, timeout=600, trust_env=False) as http, ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read, http)
        try:
            yield millis
        finally:
            stop.set()
        reading.result()
