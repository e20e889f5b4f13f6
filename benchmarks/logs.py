"""The logs that benchmarks run on: real ones by name, and generated ones of any size."""

import os
import re
from pathlib import Path

import numpy as np
import polars as pl

LARGE = "1000000x100000x7000000"
TASTE_ITEMS = 500
START, DAYS = 1_700_000_000, 30


def generate(users: int, items: int, events: int, seed: int = 0) -> pl.DataFrame:
    """A month of clicks, watches and skips in time order, in which every user and every item appears.

    Activity is log-normal and popularity follows Zipf's law. Each user has one taste of TASTE_ITEMS items,
    which gets three picks in four. Events fall at any time, so a batch rarely has a user twice.
    """
    random = np.random.default_rng(seed)
    activity = random.lognormal(0, 1, users)
    user = random.choice(users, events, p=activity / activity.sum())
    user[:users] = np.arange(users)
    tastes = max(items // TASTE_ITEMS, 1)

    def zipf(size: int) -> np.ndarray:
        return (size ** random.random(events)).astype(np.int64) - 1

    item = np.where(random.random(events) < 0.75, zipf(items // tastes) * tastes + user % tastes, zipf(items))
    item[-items:] = random.permutation(items)
    event = random.choice(3, events, p=[0.5, 0.35, 0.15])
    columns = {
        "user_id": user,
        "item_id": item,
        "event": pl.Series(["click", "watch", "skip"]).gather(event),
        "timestamp": START + random.integers(0, DAYS * 86400, events),
        "watch_ratio": pl.Series(
            np.where(event == 1, random.random(events).round(2), np.nan), nan_to_null=True
        ),
    }
    return pl.DataFrame(columns).sort("timestamp", maintain_order=True)


def sizes_of(name: str) -> list[int]:
    """The users, items and events of a generated log's name, and nothing for any other."""
    return list(map(int, name.split("x"))) if re.fullmatch(r"\d+x\d+x\d+", name) else []


def tenth_of(name: str) -> str:
    """The name of a generated log with a tenth of everything, and "" for any other log."""
    return "x".join(str(size // 10) for size in sizes_of(name))


def locate(name: str, scratch: Path) -> Path:
    """The file of a real log, or of one named `USERSxITEMSxEVENTS`, which is generated in `scratch`."""
    if sizes := sizes_of(name):
        path = scratch / f"{name}.csv"
        generate(*sizes).write_csv(path)
        return path
    if Path(name).is_file():
        return Path(name)
    path = Path(os.environ.get("STREAM_REC_TEST_DATA", ""), name, "events.csv.gz")
    if not path.exists():
        raise SystemExit(f"No {path}. Set STREAM_REC_TEST_DATA to the folder of real logs.")
    return path
