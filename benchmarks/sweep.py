"""How long a hidden item stays in the cached lists, when every user has a list and every list has the item.

    python -m benchmarks.sweep [USERSxITEMSxEVENTS] [--runs 1]

Alone, it runs on an imported log with no model, which is quick to set up.
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

from msgspec.structs import replace

from benchmarks.logs import locate
from benchmarks.rig import Figures, Rig, command, drop_backlog, wait_for_lists, wait_until
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.schema.lists import CachedList, encode_list
from stream_rec.store import Store

RANKED = 1000  # users whose lists are really ranked. Everyone else gets a copy of one of those
WATCHED = 1000  # lists that are read at each look
LOOK_SECONDS = 0.2
SECOND_HIDE_AT = 0.75  # the share of the lists that still have the first item
GIVE_UP_SECONDS = 300
PAGE = 5000


def sweeps(rig: Rig) -> Iterator[Figures]:
    """One run after another. The users have profiles, so the worker also has their lists to rank again."""
    store = rig.store
    users = [
        user.decode()
        for shard in range(len(store.shards))
        for page in store.shards.scan_heads(shard)
        for user in page
    ]
    keys = [store.keys.users.of(user) for user in users]
    rig.start("ingest")
    rig.start("rank")
    while True:
        wait_until(lambda: _is_idle(store))
        sample = random.sample(users, min(RANKED, len(users)))
        store.queue.add(sample)
        wait_for_lists(store)
        ranked = [one for one in store.lists.read([store.keys.users.of(user) for user in sample]) if one]
        items = [item for item, _ in Counter(item for one in ranked for item in one.items).most_common(2)]
        _fill(rig, keys, [_with_items(one, items) for one in ranked])
        before = rig.cpu("rank", "redis")
        first, second = _hide(rig, keys, items)
        yield {
            "sweep_lists": len(keys),
            "sweep_seconds": first,
            "sweep_second_seconds": second,
            "sweep_cpu_seconds": rig.cpu("rank", "redis") - before,
        }


def _is_idle(store: Store) -> bool:
    """Empties the queue, and tells whether it stayed so and no item's list was written."""
    drop_backlog(store)
    written = store.counters()["lists:similar"]
    time.sleep(1.5)
    return store.counters()["lists:similar"] == written and not store.queue.backlog()["stale"]


def _with_items(cached: CachedList, items: list[str]) -> CachedList:
    others = [item for item in cached.items if item not in items]
    return replace(cached, items=[*items, *others][: len(cached.items)])


def _fill(rig: Rig, keys: Sequence[str], lists: Sequence[CachedList]) -> None:
    values = cycle([encode_list(one, rig.settings.lists.format) for one in lists])
    lifetime = int(rig.settings.lists.ttl_days * 86400)
    for start in range(0, len(keys), PAGE):
        rig.store.connection.run(
            [("SET", key, next(values), "EX", lifetime) for key in keys[start : start + PAGE]]
        )
    # That many writes make Redis rewrite its log, which is no part of a sweep.
    wait_until(lambda: not rig.store.connection.client.info("persistence")["aof_rewrite_in_progress"])


def _hide(rig: Rig, keys: Sequence[str], items: list[str]) -> list[float]:
    """The seconds from hiding each item until no list has it. The second is hidden during the first's sweep.

    Reading all lists would slow the sweep, so that is done only once a sample of them is clean.
    """
    hidden_at: dict[str, float] = {}
    gone_at: dict[str, float] = {}

    def hide(item: str) -> None:
        hidden_at[item] = time.monotonic()
        record = item.encode(), json.dumps({"item_id": item, "hidden": True}).encode()
        rig.publisher.publish(rig.settings.topics.items, [record], wait=False)

    def all_gone(watched: Sequence[str]) -> bool:
        holders = _holders(rig.store, watched, items)
        if items[1] not in hidden_at and len(holders[items[0]]) <= SECOND_HIDE_AT * len(watched):
            hide(items[1])
        for item, found in holders.items():
            if found:
                gone_at.pop(item, None)
            else:
                gone_at.setdefault(item, time.monotonic())
        return len(gone_at) == len(items)

    sample = random.sample(keys, min(WATCHED, len(keys)))
    hide(items[0])
    wait_until(lambda: all_gone(sample), GIVE_UP_SECONDS, LOOK_SECONDS)
    for item, missed in _holders(rig.store, keys, items).items():
        if missed:
            del gone_at[item]
            wait_until(lambda missed=missed: all_gone(missed), GIVE_UP_SECONDS, LOOK_SECONDS)
    return [gone_at[item] - hidden_at[item] for item in items]


def _holders(store: Store, keys: Sequence[str], items: list[str]) -> dict[str, list[str]]:
    """For each item, the keys of the lists that have it."""
    holders: dict[str, list[str]] = {item: [] for item in items}
    for start in range(0, len(keys), PAGE):
        page = keys[start : start + PAGE]
        for key, cached in zip(page, store.lists.read(page), strict=True):
            if cached is None:
                raise RuntimeError(f"{key} was deleted instead of mended")
            for item in items:
                if item in cached.items:
                    holders[item].append(key)
    return holders


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("log", nargs="?", default="1000000x10000x2000000")
    parser.add_argument("--runs", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        command(rig.settings, "import", locate(options.log, Path(folder)))
        Checkpoints(rig.settings, rig.store).write()
        for figures in islice(sweeps(rig), options.runs):
            print(json.dumps({name: round(value, 2) for name, value in figures.items()}), flush=True)


if __name__ == "__main__":
    main()
