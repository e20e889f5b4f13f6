"""Check that the running system, fed a log, scores within 5% of `evaluate`, by plain GET and over HTTP.

    STREAM_REC_TEST_DATA=FOLDER python -m benchmarks.accuracy_live LOG [--targets 6000] [--cores 0.25]

It starts `stream-rec up` in a scratch folder, imports the first nine tenths of the log and trains once.
It then posts the rest, and reads the user's list both ways just before each target. Half way, it kills the
rank worker, which `up` starts again. `evaluate` gets the same questions and the same single fit.

Weeks of the log pass in minutes, while the refresh has only its usual budget. So the cached lists are far
older than they would be in real time, and `evaluate` is told when each event really arrived and what a list
cost on this machine. On a busy one the refresh cannot get that much CPU: give it less with --cores.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np

from benchmarks.logs import locate
from benchmarks.rig import wait_until
from benchmarks.up import up
from stream_rec.evaluation.cache import LIST_SECONDS, NO_LIST, cached_places
from stream_rec.evaluation.estimates import Estimate
from stream_rec.evaluation.history import History
from stream_rec.evaluation.measures import Judge
from stream_rec.evaluation.plan import Plan
from stream_rec.evaluation.report import with_margin
from stream_rec.evaluation.run import evaluate
from stream_rec.evaluation.splits import make_split
from stream_rec.ids import item_key
from stream_rec.schema.events import EventBatch
from stream_rec.settings import Settings, load_settings
from stream_rec.signals.encode import to_records
from stream_rec.sources.files import read_events
from stream_rec.store import Store

TOLERANCE = 0.05
MAX_AGE_SECONDS = 0.001  # the default minute, at about the speed at which the log is played
_POSTED_AT_ONCE = 500


class Agreement(NamedTuple):
    """NDCG@10 of the running system and by `evaluate`."""

    live: Estimate
    offline: Estimate

    @property
    def gap(self) -> float:
        return self.live.value / self.offline.value - 1

    def __str__(self) -> str:
        live, offline = (with_margin(ndcg, ".4f") for ndcg in self)
        return f"{live}, by evaluate {offline}: {self.gap:+.1%}"


class Comparison(NamedTuple):
    http: Agreement
    get: Agreement
    ages: tuple[float, float]  # the mean number of events that a cached list lacked: live, and by `evaluate`
    cores: float  # what the refresh spent
    list_seconds: float  # its CPU time for each list


def rows_of(positions: np.ndarray, history: History, batch: EventBatch) -> list[int]:
    """The row of the log that each of these records came from."""
    rows: dict[tuple[str, int, int], int] = {}
    records = to_records(batch, time.time())
    for row, event in enumerate(
        zip(batch.users, records["item"].tolist(), records["fingerprint"].tolist(), strict=True)
    ):
        rows.setdefault(event, row)
    users, records = list(dict.fromkeys(batch.users)), history.profiles.records
    return [
        rows[users[history.users[at]], int(records["item"][at]), int(records["fingerprint"][at])]
        for at in positions
    ]


def load_past(events: list[bytes], folder: Path, store: Store) -> None:
    """Import these events and fit the one model. Returns once every cached list was ranked with that."""
    (folder / "past.jsonl").write_bytes(b"\n".join(events))
    for command in (["import", str(folder / "past.jsonl")], ["train"], ["model", "freeze"]):
        arguments = [sys.executable, "-m", "stream_rec", *command, "--data-dir", str(folder)]
        subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)
    version = store.models.live_version()

    def is_ranked() -> bool:
        prefix = store.keys.users.prefix
        found = (
            store.lists.read([key for key in keys if key.startswith(prefix)]) for keys in store.lists.scan()
        )
        return all(cached and cached.model == version for page in found for cached in page)

    wait_until(lambda: not any(store.queue.backlog().values()) and is_ranked(), pause=1)


def compare(
    path: Path,
    targets: int,
    url: str,
    folder: Path,
    lists: dict[str, float],
    half_way: Callable[[], None] = lambda: None,
) -> Comparison:
    """`url` is an empty `up` with these settings of `lists`, and with its state in `folder`."""
    settings, plan = Settings(lists=lists), Plan(models=["hybrid"], targets=targets, refits=1)
    log = read_events(path, settings)
    history = History.of(log.batch, settings)
    split = make_split(history, plan)
    events = [value for _, value in log.payloads()]
    rows = rows_of(split.answers, history, log.batch)
    sent = min(*rows, int(len(log.batch) * (1 - plan.share)))

    over_http, by_get = np.zeros((2, len(split), plan.k), np.uint64)
    asked_at, ranked_at = np.zeros((2, len(split)))
    with (
        closing(Store(load_settings(data_dir=folder))) as store,
        httpx.Client(base_url=url, timeout=120, trust_env=False) as http,
    ):
        load_past(events[:sent], folder, store)
        began, before = time.time(), store.counters()
        for question in np.argsort(rows):
            if question == len(split) // 2:
                half_way()
            while sent < rows[question]:
                batch = events[sent : min(rows[question], sent + _POSTED_AT_ONCE)]
                http.post("/v1/events?wait=true", json=list(map(json.loads, batch))).raise_for_status()
                sent += len(batch)
            user = log.batch.users[sent]
            own, trending = store.lists.read([store.keys.users.of(user), store.keys.trending])
            asked_at[question], ranked_at[question] = time.time(), own.at if own else np.nan
            items = (own or trending).items[: plan.k]
            by_get[question, : len(items)] = list(map(item_key, items))
            answer = http.get("/v1/recommendations", params={"user_id": user, "k": plan.k})
            items = [item["item_id"] for item in answer.raise_for_status().json()["items"]]
            over_http[question, : len(items)] = list(map(item_key, items))
        counted, seconds = store.counters() - before, time.time() - began
    spent = counted["refresh_micros"] / 1e6
    list_seconds = spent / counted["refreshed"]
    # `evaluate` takes a list to cost LIST_SECONDS, so it gets the budget that buys as many at that price.
    budget = settings.lists.refresh_cores * LIST_SECONDS / list_seconds
    settings = Settings(lists=lists | {"refresh_cores": budget})

    # A replay asks as the target arrives. The events between two targets arrived just before the second.
    asked_at.sort()
    arrivals = np.repeat(
        [began, *asked_at, asked_at[-1]], np.diff([0, split.start, *split.places, len(history)])
    )
    arrivals[split.places] = asked_at
    row, judge = (
        evaluate(history, [], settings, plan, arrivals=arrivals).rows["hybrid"],
        Judge(history, split),
    )
    replayed = cached_places(split, settings, arrivals)
    listed = replayed != NO_LIST
    seen = np.clip(np.searchsorted(arrivals, ranked_at), split.start, split.places)
    return Comparison(
        Agreement(judge.score(over_http).ndcg, row.scores.ndcg),
        Agreement(judge.score(by_get).ndcg, row.cached.ndcg),
        ((split.places - seen)[listed].mean(), (split.places - replayed)[listed].mean()),
        spent / seconds,
        list_seconds,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", help="such as deskdrop")
    parser.add_argument("--targets", type=int, default=6000)
    parser.add_argument("--cores", type=float, default=Settings().lists.refresh_cores)
    arguments = parser.parse_args()
    lists = {"max_age_seconds": MAX_AGE_SECONDS, "refresh_cores": arguments.cores}
    with tempfile.TemporaryDirectory() as scratch, up(folder := Path(scratch), lists=lists) as running:
        before_kill = []

        def kill_rank_worker() -> None:
            [worker] = running.processes("rank")
            worker.kill()
            before_kill.append(running.store.counters()["refreshed"])

        found = compare(
            locate(arguments.log, folder), arguments.targets, running.url, folder, lists, kill_rank_worker
        )
        counters = running.store.counters()
    refreshed = counters["refreshed"]
    after_kill = refreshed - before_kill[0]
    print(f"NDCG@10 by plain GET {found.get}\nNDCG@10 over HTTP {found.http}")
    print("A cached list lacked the last {:.0f} events on average, by evaluate {:.0f}".format(*found.ages))
    print(f"{refreshed:,} lists were refreshed, {after_kill:,} of them after the restart")
    print(
        f"That took {found.list_seconds * 1e6:.0f} µs each, and {found.cores:.3f} cores of {arguments.cores}"
    )
    sys.exit(not after_kill or max(abs(found.get.gap), abs(found.http.gap)) > TOLERANCE)


if __name__ == "__main__":
    main()
