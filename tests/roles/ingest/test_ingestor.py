import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from stream_rec.live.catalogue import read_items
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.live.follower import Follower
from stream_rec.live.writing.backfill import backfill
from stream_rec.roles.ingest.ingestor import Rewind
from stream_rec.schema.events import EventParser
from stream_rec.store import Unavailable
from tests.support.inline import Inline, event


def log(count, users=40, seed=0):
    rng = random.Random(seed)
    names = ["click", "click", "watch", "skip"]
    return [
        event(rng.randrange(users), rng.randrange(60), rng.choice(names), at * 20, watch_ratio=rng.random())
        for at in range(count)
    ]


def delete_everything(system):
    for key in system.dump():
        system.store.connection.call("DEL", key)


def test_outcomes_add_up_and_bad_records_keep_their_bytes(settings):
    system = Inline(settings)
    system.send([event("u", "a"), b"{broken", event("u", "a"), None, event("v", "a", "watch")])
    assert system.totals() == (2, 1, 2)
    assert [(letter.offset, letter.value, letter.code) for letter in system.letters] == [
        (1, b"{broken", "malformed"),
        (3, None, "empty"),
    ]
    assert system.store.counters()["applied:watch"] == 1
    assert list(system.store.progress.read().values()) == [5]


def test_trickle_bulk_and_import_give_the_same_profiles(make_settings):
    events = log(300)
    trickle, bulk, imported = (Inline(make_settings()) for _ in range(3))
    for one in events:
        trickle.send([one])
    bulk.send(events)
    batch, _ = EventParser(imported.settings).parse_objects(events)
    assert backfill(imported.settings, imported.store, batch) == {
        "applied": 300,
        "duplicate": 0,
        "rejected": 0,
    }
    assert trickle.profiles() == bulk.profiles() == imported.profiles()
    assert trickle.totals() == bulk.totals() == (300, 0, 0)
    assert backfill(imported.settings, imported.store, batch, ["invalid"]) == {
        "applied": 0,
        "duplicate": 300,
        "rejected": 1,
    }


def test_a_redelivered_batch_is_not_even_a_duplicate(settings):
    system = Inline(settings)
    chunk = system.send([*log(100), b"bad"])
    other = system.new_ingestor()
    assert other.resume(chunk.partition_id) in (0, 101)
    other.apply([chunk])
    system.ingestor.apply([chunk])
    assert system.totals() == (100, 0, 1)
    other.tick()
    assert system.new_ingestor().resume(chunk.partition_id) == 101


def test_a_worker_that_dies_between_shards_is_finished_by_the_next(make_settings, monkeypatch):
    clean, system = Inline(make_settings()), Inline(make_settings())
    clean.send(log(200))
    chunk, commit = system.chunk(log(200)), system.store.commit

    def half(commits):
        commit(commits[: len(commits) // 2])
        raise Unavailable("cut off")

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(system.store, "commit", half)
        system.ingestor.apply([chunk])
    assert 0 < system.totals()[0] < 200
    successor = system.new_ingestor()
    assert successor.resume(chunk.partition_id) == 0
    successor.apply([chunk])
    assert (system.totals(), system.profiles()) == (clean.totals(), clean.profiles())


def test_workers_racing_on_the_same_users_and_the_same_partitions(make_settings):
    events, clean, system = log(1200, users=10), Inline(make_settings()), Inline(make_settings())
    clean.send(events)
    partitions = [
        [system.chunk(events[p::2][at : at + 15], partition=p) for at in range(0, 600, 15)] for p in (0, 1)
    ]

    def work(chunks):
        ingestor = system.new_ingestor()
        ingestor.resume(chunks[0].partition_id)
        for chunk in chunks:
            ingestor.apply([chunk])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, partitions * 2))  # raises what a worker raised
    assert (system.totals(), system.profiles()) == (clean.totals(), clean.profiles())


def test_an_emptied_redis_is_noticed_busy_or_idle(settings):
    system = Inline(settings)
    first = system.send(log(50))
    delete_everything(system)
    second = system.chunk(log(50, seed=1))
    with pytest.raises(Rewind):
        system.ingestor.tick()
    with pytest.raises(Rewind):
        system.ingestor.apply([second])
    assert system.ingestor.resume(first.partition_id) == 0
    system.ingestor.apply([first, second])
    assert system.totals() == (100, 0, 0)


def test_what_retention_removed_is_counted_once_and_only_if_it_was_due(settings):
    system = Inline(settings)
    partition_id = system.send(log(10)).partition_id
    assert [system.new_ingestor().resume(partition_id, log_start=25) for _ in range(2)] == [25, 25]
    assert system.new_ingestor().resume("first seen now", log_start=900) == 900
    assert system.store.counters()["lost"] == 15


def test_a_topic_can_stand_for_its_event(make_settings):
    system = Inline(make_settings(events={"topics": {"shop.likes": "like"}}))
    system.send([{"user_id": "u", "item_id": "a"}, event("u", "b", "skip")], "shop.likes")
    counters = system.store.counters()
    assert (counters["applied:like"], counters["applied:skip"]) == (1, 1)


def test_ingest_pauses_at_the_delta_cap_until_a_checkpoint(make_settings):
    system = Inline(make_settings(limits={"max_delta_megabytes": 0.01}))
    system.send(log(2000))
    waiting = system.chunk(log(100, seed=1))
    with pytest.raises(Unavailable, match="max_delta_megabytes"):
        system.ingestor.apply([waiting])
    for _ in range(2):
        Checkpoints(system.settings, system.store).maintain()
    system.ingestor.apply([waiting])
    assert sum(system.totals()) == 2100
    assert Follower(system.settings, system.store).engine.clock > 0


def test_a_full_catalogue_drops_what_is_gone_before_it_refuses(make_settings):
    system = Inline(make_settings(limits={"max_items": 10}))
    system.send_items([{"item_id": n, "hidden": n == 0, "deleted": n == 1} for n in range(10)])
    chunk = system.send_items(
        [{"item_id": "fits"}, {"item_id": "spills"}, {"item_id": 2, "title": "Edited"}, b"?"]
    )
    system.ingestor.apply([chunk])
    assert [(letter.offset, letter.code) for letter in system.letters] == [
        (11, "catalogue_full"),
        (13, "malformed"),
    ]
    held = system.store.catalogue.read(["0", "1", "fits", "spills"])
    assert [packed is not None for packed in held] == [True, False, True, False]
    assert system.store.counters()["items_applied"] == 12


def test_an_item_is_first_seen_at_its_records_time_however_the_topic_is_cut(make_settings):
    edits = [
        ("a", "title"),
        ("a", "hidden"),
        ("b", "title"),
        ("b", "deleted"),
        ("b", "title"),
        ("c", "title"),
    ]
    records = [{"item_id": item, field: "A" if field == "title" else True} for item, field in edits]
    times, began = [100.0, 200.0, 300.0, 400.0, 500.0, time.time() + 9999], time.time()
    for step in (1, len(records)):
        system = Inline(make_settings())
        for at in range(0, len(records), step):
            chunk = system.chunk(records[at : at + step], system.settings.topics.items)
            system.ingestor.apply([replace(chunk, times=times[at : at + step])])
        a, b, c = (item.first_seen for item in read_items(system.store, ["a", "b", "c"]))
        assert (a, b) == (100, 500)
        assert began <= c <= time.time()
