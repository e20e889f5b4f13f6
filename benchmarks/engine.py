"""CPU time and memory of the engine alone, on a generated log of any size. No server is involved.

python benchmarks/engine.py --users 1000000 --items 100000 --events 7000000
"""

import argparse
import resource
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import cramjam
import numpy as np

from stream_rec.ids import item_key
from stream_rec.items import Item
from stream_rec.learning.fit import learn
from stream_rec.learning.replay import Replay
from stream_rec.ranking.engine import Engine
from stream_rec.ranking.model import Model
from stream_rec.ranking.query import Query
from stream_rec.settings import Settings
from stream_rec.settings.events import BUILT_IN_KINDS
from stream_rec.signals.batches import span
from stream_rec.signals.records import FIRST, HEADER, RECORD, Profiles

GROUP = 500  # items in each taste
START, DAYS = 1_700_000_000, 30


def generate(users: int, keys: np.ndarray, events: int) -> Profiles:
    """Each user clicks mostly within one taste. Activity and popularity are both long-tailed."""
    random = np.random.default_rng(0)
    activity = random.lognormal(0, 1, users)
    owners = np.repeat(np.arange(users), random.multinomial(events, activity / activity.sum()))
    tastes = (random.random(users) ** 2 * (len(keys) - GROUP)).astype(np.int32)
    items = tastes[owners] + (random.random(events) ** 2 * GROUP).astype(np.int32)
    strays = random.random(events) < 0.2
    items[strays] = random.random(strays.sum()) ** 3 * len(keys)
    distinct = np.sort(np.unique(owners * len(keys) + items, return_index=True)[1])
    owners, items = owners[distinct], items[distinct]
    starts = np.searchsorted(owners, np.arange(users + 1))
    records = np.zeros(len(items), RECORD)
    records["item"], records["kind"], records["flags"] = keys[items], BUILT_IN_KINDS["click"], FIRST
    records["mark"] = random.integers(1 << 32, size=len(items), dtype=np.uint32)
    arrivals = random.integers(START, START + DAYS * 86400, users)
    records["second"] = arrivals[owners] + 40 * (np.arange(len(items)) - starts[owners])
    return Profiles(np.zeros(users, HEADER), records, starts)


@contextmanager
def timed(what: str, count: int = 0) -> Iterator[None]:
    began = time.process_time()
    yield
    seconds = time.process_time() - began
    figure = f"{seconds / count * 1e6:10.1f} µs" if count else f"{seconds:10.1f} s "
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{what:32}{figure}   peak memory so far {peak:6.0f} MB", flush=True)


def one_at_a_time(what: str, ask: Callable[[int], object], count: int = 500) -> None:
    ask(0)
    with timed(what, count):
        for number in range(count):
            ask(number)


def compressed_megabytes(arrays: dict[str, np.ndarray]) -> float:
    return sum(len(cramjam.zstd.compress(array.tobytes())) for array in arrays.values()) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=200_000)
    parser.add_argument("--items", type=int, default=10_000)
    parser.add_argument("--events", type=int, default=2_000_000)
    options, settings = parser.parse_args(), Settings()
    catalogue = [
        Item(f"item{n}", tags=(f"shelf{n // GROUP}", f"maker{n % 997}")) for n in range(options.items)
    ]
    names = {item_key(item.item_id): item.item_id for item in catalogue}
    history = generate(options.users, np.fromiter(names, np.uint64), options.events)

    with timed("fit with the blend"):
        model = learn(history, catalogue, settings, None)
    with timed("periodic refit"):
        model = learn(history, catalogue, settings, model, blend=False)
    engine = Engine(settings)
    with timed("load a catalogue entry", len(catalogue)):
        engine.update_catalogue(catalogue)
    with timed("replay and fold an event", len(history.records)):
        Replay(history, engine, names).advance(len(history.records))
    with timed("dump and compress"):
        sizes = compressed_megabytes(engine.dump_counts()), compressed_megabytes(model.to_arrays())
    print("checkpoint {:.0f} MB, model {:.0f} MB".format(*sizes))
    engine.use(Model.from_arrays(model.to_arrays()))

    ranking, users = settings.ranking, span(history, 0, 20_000)
    engine.rank(users[0], 50, ranking, 0.0)
    with timed("list of 50, batched", len(users)):
        for begin in range(0, len(users), 500):
            engine.rank(span(users, begin, begin + 500), 50, ranking, 0.0)
    ids = [item.item_id for item in catalogue[:: len(catalogue) // 2000]]
    with timed("similar list of 50, batched", len(ids)):
        engine.similar_lists(ids, 50, 0.0)
    diverse = ranking.model_copy(update={"diversity": 0.5})
    for what, query, rules in (
        ("list of 10, alone", Query(), ranking),
        ("  with a tag", Query(tags=("maker1",)), ranking),
        ("  with explanations", Query(explain=True), ranking),
        ("  with diversity", Query(), diverse),
        ("list of 1000, alone", Query(1000), ranking),
    ):
        one_at_a_time(
            what, lambda user, query=query, rules=rules: engine.recommend(users[user], query, rules, 0.0)
        )
    one_at_a_time("rerank of 100", lambda user: engine.rerank(users[user], ids[:100], ranking, 0.0))


if __name__ == "__main__":
    main()
