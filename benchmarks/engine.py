"""CPU time and memory of the engine alone, on a generated log of any size. No server is involved.

python -m benchmarks.engine --users 1000000 --items 100000 --events 7000000
"""

import argparse
import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context

import cramjam
import numpy as np

from benchmarks.logs import TASTE_ITEMS, generate
from stream_rec.engine.engine import Engine
from stream_rec.engine.query import Query
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.training.fit import learn
from stream_rec.engine.training.replay import Replay
from stream_rec.ids import item_key
from stream_rec.schema.items import Item
from stream_rec.settings import Settings
from stream_rec.settings.events import BUILT_IN_KINDS
from stream_rec.signals.batches import span
from stream_rec.signals.merge import merge
from stream_rec.signals.records import RECORD, VALUE_STEPS, Profiles
from stream_rec.signals.weights import SignalTable


def generated_history(users: int, items: int, events: int, seed: int = 0) -> Profiles:
    log, settings = generate(users, items, events, seed), Settings()
    records = np.zeros(events, RECORD)
    records["item"] = np.array([item_key(str(item)) for item in range(items)], np.uint64)[log["item_id"]]
    records["kind"] = log["event"].replace_strict(BUILT_IN_KINDS)
    records["value"] = log["watch_ratio"].fill_null(0) * VALUE_STEPS
    records["second"], records["fingerprint"] = log["timestamp"], np.arange(events) * 2654435761 % 2**32
    owners = log["user_id"].to_numpy(writable=True)
    return merge(Profiles.empty(users), owners, records, SignalTable.of(settings.signals)).profiles


def generated_catalogue(items: int) -> list[Item]:
    tastes = max(items // TASTE_ITEMS, 1)
    return [Item(str(n), tags=(f"shelf{n % tastes}", f"maker{n % 997}")) for n in range(items)]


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
    # In a process of its own, so that its memory is not counted.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        history = pool.submit(generated_history, options.users, options.items, options.events).result()
    catalogue = generated_catalogue(options.items)
    names = {item_key(item.item_id): item.item_id for item in catalogue}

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
