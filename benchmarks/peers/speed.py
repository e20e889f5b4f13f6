"""Time the peers on a CSV log and print the figures as JSON. Runs in .venv-peers.

    .venv-peers/bin/python benchmarks/peers/speed.py LOG.csv.gz [--seconds 10]

The log has user_id, item_id and timestamp columns and is in time order. Every figure is CPU time on
one thread, and covers the computing alone: nothing is read from Kafka or written to Redis. Each rate
stops at the first batch that ends after `--seconds`; ALS's fit is then extended from the iterations run.
"""

import argparse
import contextlib
import json
import time
import warnings
from collections.abc import Callable, Iterable, Sized
from typing import Any

import numpy as np
import pandas as pd
from peer_models import interactions, new_als, new_slim, user_items
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

LIST_LENGTH = 50
LIST_BATCH = 256
FIT_BATCH = 1000


class OutOfTime(Exception):
    """Ends a fit from its callback."""


def rate(work: Callable[[Any], object], batches: Iterable[Sized], seconds: float) -> float:
    """Entries per CPU-second over as many batches as fit in `seconds`, and at least one."""
    done, spent = 0, 0.0
    for batch in batches:
        started = time.process_time()
        work(batch)
        spent += time.process_time() - started
        done += len(batch)
        if spent >= seconds:
            break
    return done / spent


def user_batches(users: np.ndarray) -> list[np.ndarray]:
    """The users of events drawn at random, since a list is ranked after each event."""
    drawn = np.random.default_rng(0).choice(users, (400, LIST_BATCH))
    return [np.unique(batch) for batch in drawn]


def time_implicit(matrix: csr_matrix, users: np.ndarray, seconds: float) -> dict[str, float]:
    model = new_als()
    started, iterations = time.process_time(), 0

    def count_iteration(*_: object) -> None:
        nonlocal iterations
        iterations += 1
        if time.process_time() - started >= seconds:
            raise OutOfTime

    with contextlib.suppress(OutOfTime):
        model.fit(matrix, show_progress=False, callback=count_iteration)
    spent = time.process_time() - started

    def recommend(batch: np.ndarray) -> None:
        model.recommend(batch, matrix[batch], N=LIST_LENGTH, recalculate_user=True)

    return {
        "implicit_fit_cpu_seconds": spent * model.iterations / iterations,
        "implicit_fit_iterations": model.iterations,
        "implicit_fit_iterations_timed": iterations,
        "implicit_lists_per_cpu_second": rate(recommend, user_batches(users), seconds),
    }


def time_rtrec(users: np.ndarray, items: np.ndarray, times: np.ndarray, seconds: float) -> dict[str, float]:
    """Fit online from the start of the log. Both rates fall as the model grows, so they flatter it."""
    model, fitted = new_slim(), 0

    def fit(batch: list[tuple]) -> None:
        nonlocal fitted
        model.fit(batch, progress_bar=False)
        fitted += len(batch)

    def recommend(batch: np.ndarray) -> None:
        model.recommend_batch(batch.tolist(), top_k=LIST_LENGTH)

    spans = (slice(start, start + FIT_BATCH) for start in range(0, len(users), FIT_BATCH))
    fit_rate = rate(fit, (interactions(users[span], items[span], times[span]) for span in spans), seconds)
    return {
        "rtrec_events_per_cpu_second": fit_rate,
        "rtrec_events_fitted": fitted,
        "rtrec_items_fitted": len(np.unique(items[:fitted])),
        "rtrec_lists_per_cpu_second": rate(recommend, user_batches(users[:fitted]), seconds),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log")
    parser.add_argument("--seconds", type=float, default=10.0, help="CPU time for each of the four figures")
    arguments = parser.parse_args()

    log = pd.read_csv(arguments.log, usecols=["user_id", "item_id", "timestamp"], dtype=str, na_filter=False)
    users, items = pd.factorize(log.user_id)[0], pd.factorize(log.item_id)[0]
    matrix = user_items(users, items, (users.max() + 1, items.max() + 1))
    warnings.simplefilter("ignore")  # rtrec's solver warns once for each item that does not converge
    with threadpool_limits(1):
        figures = {
            "events": len(log),
            "users": matrix.shape[0],
            "items": matrix.shape[1],
            **time_implicit(matrix, users, arguments.seconds),
            **time_rtrec(users, items, log.timestamp.to_numpy(float), arguments.seconds),
        }
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
