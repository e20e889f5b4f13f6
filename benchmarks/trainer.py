"""The trainer's CPU time and memory on a generated state, which is written straight into Redis.

python -m benchmarks.trainer [USERSxITEMSxEVENTS] [--cores N] [--sample EVENTS]
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import msgspec
import psutil

from benchmarks.engine import generated_catalogue, generated_history
from benchmarks.rig import Rig, peak_megabytes
from stream_rec.roles.train.fitting import Fit, refit
from stream_rec.roles.train.leasing import holding, training_lease
from stream_rec.settings import Settings
from stream_rec.store import Store
from stream_rec.store.ledger import interleave
from stream_rec.store.pieces import piece_name, stored_form

SIZE = "7000000x200000x50000000"
PARTS = 10  # of the users, generated one after another
NEW_SHARE = 0.02  # of the users come after the first fit
AT_ONCE = 5000


def write_catalogue(store: Store, items: int) -> None:
    catalogue = generated_catalogue(items)
    for begin in range(0, items, AT_ONCE):
        packed = {item.item_id: msgspec.msgpack.encode(item) for item in catalogue[begin : begin + AT_ONCE]}
        store.commit([store.catalogue.stage(store.views([])[-1], packed, {}, [])])


def write_profiles(store: Store, profiles: list[tuple[str, bytes]]) -> None:
    """The profiles alone, which are all that a fit reads: no deltas, totals or queue."""
    for begin in range(0, len(profiles), AT_ONCE):
        forms = {user: stored_form(None, packed, None) for user, packed in profiles[begin : begin + AT_ONCE]}
        commands = []
        for shard, users in store.shards.group(forms).items():
            keys = store.shards.keys[shard]
            commands.append(("HSET", keys.entries, *interleave(users, [forms[user].head for user in users])))
            for user in users:
                for number, piece in forms[user].pieces.items():
                    commands.append(("HSET", keys.pieces, piece_name(user, number), piece))
        store.connection.run(commands)


def fit(settings: Settings, kind: Fit) -> str:
    """One fit as the trainer does it, from reading Redis to the published model."""
    began, cpu = time.perf_counter(), time.process_time()
    with closing(Store(settings, patience=120)) as store:
        (lease := training_lease(store)).acquire()
        details = holding(lease, lambda: refit(settings, store, lease, kind), lambda: True)
    return (
        f"{details['events']:,} events, {details['info']['items']:,} items: "
        f"{time.process_time() - cpu:.0f} CPU-seconds in {time.perf_counter() - began:.0f} s, "
        f"peak so far {peak_megabytes(psutil.Process()):,.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", nargs="?", default=SIZE)
    parser.add_argument("--cores", type=int, help="training.cores")
    parser.add_argument("--sample", type=int, help="limits.max_sample_events")
    options = parser.parse_args()
    users, items, events = map(int, options.size.split("x"))
    limits = {"max_sample_events": options.sample} if options.sample else {}
    with (
        tempfile.TemporaryDirectory() as folder,
        Rig(Path(folder), training={"cores": options.cores}, limits=limits) as rig,
        # One process does both fits, so what the first leaves behind counts for the second.
        ProcessPoolExecutor(1, get_context("spawn")) as trainer,
    ):
        store, held_back = rig.store, []
        store.connection.client.config_set("appendonly", "no")
        write_catalogue(store, items)
        for part in range(PARTS):
            history = generated_history(users // PARTS, items, events // PARTS, part)
            history.headers["written"] = time.time_ns() // 1000
            profiles = [(f"{part}-{number}", one) for number, one in enumerate(history.pack())]
            write_profiles(store, profiles[(late := round(NEW_SHARE * len(profiles))) :])
            held_back += profiles[:late]
        for name, kind, new in (("First fit", Fit.BLEND, []), ("Periodic refit", Fit.VECTORS, held_back)):
            write_profiles(store, new)
            redis = rig.cpu("redis")
            figures = trainer.submit(fit, rig.settings, kind).result()
            print(f"{name} of {figures}; {rig.cpu('redis') - redis:.0f} CPU-seconds in Redis", flush=True)
        print(f"Redis holds {store.memory()[0][0] / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
