"""Run `up` under 2,000 events a second from endlessly new users and items, and watch memory and latency.

Profiles expire after two minutes and workers keep 20,000 items, so that both limits are reached early.
Fails unless the last third of the run is within a quarter of the middle third on every measure.
"""

import argparse
import random
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import freshness
from benchmarks.rig import role_of
from benchmarks.up import Running, up
from stream_rec.kafka.publisher import Publisher

LIMITS = {"privacy": {"idle_days": 120 / 86400}, "limits": {"max_items": 20_000}}
NEW_USERS, NEW_ITEMS = 200, 100  # a second
PROBES = [f"probe{number}" for number in range(200)]
ROLES = ("ingest", "rank", "train", "monitor", "serve")
GROWTH = 1.25


def next_event() -> tuple[str, str]:
    now = time.time()
    user, item = now * NEW_USERS - random.randrange(4000), now * NEW_ITEMS - 5000 ** random.random()
    return f"u{int(user)}", f"i{int(item)}"


def minute(running: Running) -> dict[str, float]:
    """Latency in ms over a minute, and the most memory in MB that was seen at its ten-second marks."""
    millis, memory = [], []
    for _ in range(6):
        millis.append(freshness.measure(running.settings, next_event, PROBES, 10))
        resident = {role_of(process): process.memory_info().rss for process in running.process.children()}
        memory.append([running.store.memory()[0][0], *(resident[role] for role in ROLES)])
    figures = [*np.percentile(np.concatenate(millis), [50, 99]), *np.max(memory, axis=0) / 1e6]
    return dict(zip(("p50", "p99", "redis", *ROLES), figures, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    minutes, rows = max(parser.parse_args().minutes, 3), []
    with tempfile.TemporaryDirectory() as scratch, up(Path(scratch), **LIMITS) as running:
        pairs = [*((user, next_event()[1]) for user in PROBES), *(next_event() for _ in range(2000))]
        records = [(None, f'{{"user_id":"{u}","item_id":"{i}","event":"click"}}'.encode()) for u, i in pairs]
        Publisher(running.settings, running.store).publish(running.settings.topics.events, records, wait=True)
        running.with_lists(PROBES)
        pids = {process.pid for process in running.processes("redis", *ROLES)}
        for number in range(1, minutes + 1):
            rows.append(minute(running))
            print(
                f"minute {number:2}",
                *(f"{name} {value:5.0f} " for name, value in rows[-1].items()),
                flush=True,
            )
        restarted, counters = (
            pids != {process.pid for process in running.processes("redis", *ROLES)},
            running.store.counters(),
        )
    third = minutes // 3
    grown = []
    for name in rows[0]:
        middle, last = (
            np.median([row[name] for row in part]) for part in (rows[-2 * third : -third], rows[-third:])
        )
        print(f"{name:8} median {middle:6.0f} in the middle third, {last:6.0f} in the last")
        grown += [name] if last > GROWTH * middle else []
    print("{applied:,} events applied, {lost} lost, {expired:,} profiles expired".format_map(counters))
    if grown or restarted or counters["lost"]:
        raise SystemExit(f"Not flat. Grown: {grown}. A process was restarted: {restarted}.")


if __name__ == "__main__":
    main()
