"""Check that the running system, fed a log and read over HTTP, scores within 5% of `evaluate`.

    STREAM_REC_TEST_DATA=FOLDER python -m benchmarks.accuracy_live LOG [--targets 6000]

It starts `stream-rec up` in a scratch folder, imports the first nine tenths of the log and trains once.
It then posts the rest, and reads the user's list just before each target. `evaluate` gets the same
questions and the same single fit.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np

from benchmarks.live import up
from benchmarks.logs import locate
from stream_rec.evaluation.estimates import Estimate
from stream_rec.evaluation.history import History
from stream_rec.evaluation.measures import Judge
from stream_rec.evaluation.plan import Plan
from stream_rec.evaluation.report import with_margin
from stream_rec.evaluation.run import evaluate
from stream_rec.evaluation.splits import make_split
from stream_rec.ids import item_key
from stream_rec.schema.events import EventBatch
from stream_rec.settings import Settings
from stream_rec.signals.encode import to_records
from stream_rec.sources.files import read_events

TOLERANCE = 0.05
_POSTED_AT_ONCE = 500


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


def compare(path: Path, targets: int, url: str, folder: Path) -> tuple[Estimate, Estimate]:
    """NDCG@10 over HTTP and by `evaluate`. `url` is an empty `up`, with its state in `folder`."""
    settings, plan = Settings(), Plan(models=["hybrid"], targets=targets, refits=1)
    log = read_events(path, settings)
    history = History.of(log.batch, settings)
    split = make_split(history, plan)
    events = [value for _, value in log.payloads()]
    rows = rows_of(split.answers, history, log.batch)
    sent = min(*rows, int(len(log.batch) * (1 - plan.share)))
    (folder / "past.jsonl").write_bytes(b"\n".join(events[:sent]))

    lists = np.zeros((len(split), plan.k), np.uint64)
    for command in (["import", str(folder / "past.jsonl")], ["train"]):
        arguments = [sys.executable, "-m", "stream_rec", *command, "--data-dir", str(folder)]
        subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as http:
        for question in np.argsort(rows):
            while sent < rows[question]:
                batch = events[sent : min(rows[question], sent + _POSTED_AT_ONCE)]
                http.post("/v1/events?wait=true", json=list(map(json.loads, batch))).raise_for_status()
                sent += len(batch)
            query = {"user_id": log.batch.users[sent], "k": plan.k}
            items = http.get("/v1/recommendations", params=query).raise_for_status().json()["items"]
            lists[question, : len(items)] = [item_key(item["item_id"]) for item in items]
    offline = evaluate(history, [], settings, plan).rows["hybrid"].scores.ndcg
    return Judge(history, split).score(lists).ndcg, offline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", help="such as ml-100k")
    parser.add_argument("--targets", type=int, default=6000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, up(folder := Path(scratch)) as running:
        live, offline = compare(locate(arguments.log, folder), arguments.targets, running.url, folder)
    gap = live.value / offline.value - 1
    print(
        f"NDCG@10 over HTTP {with_margin(live, '.4f')}, by evaluate {with_margin(offline, '.4f')}: {gap:+.1%}"
    )
    sys.exit(abs(gap) > TOLERANCE)


if __name__ == "__main__":
    main()
