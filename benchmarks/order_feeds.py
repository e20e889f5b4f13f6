"""CPU time of the sources `together` and `again` beside a plain list, and of fitting their tables.

STREAM_REC_TEST_DATA=FOLDER python -m benchmarks.order_feeds [LOG]
"""

import sys
import time
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.accuracy import load, show
from stream_rec.engine.engine import Engine
from stream_rec.engine.feeds.feed import Feeds
from stream_rec.engine.feeds.orders.tables import fit_tables
from stream_rec.engine.query import Query, Subject
from stream_rec.engine.training.fit import learn
from stream_rec.engine.training.replay import Replay
from stream_rec.feed_names import PERSONAL
from stream_rec.settings import Settings
from stream_rec.signals.batches import span
from stream_rec.signals.records import Profiles

SETTINGS = Settings(feeds={name: {"source": name} for name in ("together", "again")})
LISTS = 480


def least_seconds(work: Callable[[], object]) -> float:
    """Of four runs, the first of which loads the compiled code."""
    runs = []
    for _ in range(4):
        began = time.process_time()
        work()
        runs.append(time.process_time() - began)
    return min(runs)


def main(log: str = "online-retail") -> None:
    history, catalogue = load(log)
    engine, random = Engine(SETTINGS), np.random.default_rng(0)
    engine.update_catalogue(catalogue)
    Replay(history.profiles, engine, history.names).advance(len(history))
    engine.use(learn(history.profiles, catalogue, SETTINGS, None, blend=False))
    middle = max(len(history.profiles) - LISTS, 0) // 2

    def row(name: str, seeds: int) -> list[str]:
        feed, now = Feeds(SETTINGS).get(name), engine.clock
        profiles = Profiles.empty(LISTS) if seeds else span(history.profiles, middle, middle + LISTS)
        carts = random.choice(history.profiles.records["item"], (len(profiles), seeds)).tolist()
        subjects = [Subject(seeds=[history.names[key] for key in cart]) for cart in carts]
        batched = least_seconds(lambda: engine.lists(feed, profiles, subjects, Query(50), now))
        alone = least_seconds(
            lambda: [engine.lists(feed, profiles[at], [one], Query(), now) for at, one in enumerate(subjects)]
        )
        return [
            name,
            str(seeds or ""),
            *(f"{seconds / len(subjects) * 1e6:.0f}" for seconds in (batched, alone)),
        ]

    trials = [(PERSONAL, 0), ("again", 0), ("together", 1), ("together", 10), ("together", 100)]
    show(
        ["Source", "Seeds", "µs for 50 items, in a batch", "µs for 10, alone"], (row(*one) for one in trials)
    )
    fitting = least_seconds(lambda: fit_tables(history.profiles, SETTINGS))
    size = sum(array.nbytes for name, array in engine.model.to_arrays().items() if name.startswith("table_"))
    print(f"Both tables of {len(history):,} events: {fitting:.2f} CPU-seconds, {size / 1e6:.1f} MB.")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
