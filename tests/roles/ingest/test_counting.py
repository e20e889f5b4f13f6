"""When an event counts, and that it counts once whatever changes between two readings."""

import time
from dataclasses import replace

import pytest

from stream_rec.engine.query import Query
from stream_rec.live.users.changes import Users
from stream_rec.live.writing.backfill import backfill
from stream_rec.schema.changes import Merge
from stream_rec.schema.events import EventParser
from stream_rec.signals.records import times_of
from stream_rec.store import Unavailable
from tests.support.inline import T0, Inline, event


@pytest.mark.parametrize("way", ["Kafka", "Kafka with fast clocks too", "import"])
def test_no_event_counts_as_later_than_its_arrival(settings, way):
    system, now = Inline(settings), time.time() - T0
    system.send([event(f"u{n}", "yesterday", at=now - 86_400) for n in range(40)])
    system.send([event(f"u{n}", "today", at=now - 60) for n in range(12)])
    ahead = [event(f"fast{n}", "other", at=now + 72_000) for n in range(5)]
    if way == "import":
        backfill(settings, system.store, EventParser(settings).parse_objects(ahead)[0])
    else:
        chunk = system.chunk(ahead)
        system.ingestor.apply([chunk if way == "Kafka" else replace(chunk, times=[T0 + now + 72_000] * 5)])
    engine = system.ranker.follower.engine
    assert engine.clock <= time.time()
    assert engine.trending(Query(1), 0).items == ["today"]
    system.send(ahead)
    assert system.totals() == (57, 5, 0)


def test_a_record_time_that_cannot_be_an_arrival_moves_no_event(settings):
    system = Inline(settings)
    system.ingestor.apply(
        [replace(system.chunk([event("u", "a")]), times=[T0 / 1000])]
    )  # seconds, sent as ms
    assert times_of(Users(settings, system.store).read("u")[0].records).tolist() == [T0]


def die_after_some_shards(system, chunk, monkeypatch):
    commit = system.store.commit

    def some(commits):
        commit(commits[::2])
        raise Unavailable("cut off")

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(system.store, "commit", some)
        system.ingestor.apply([chunk])


@pytest.mark.parametrize("known_at_first", [False, True])
def test_a_kill_and_a_change_of_names_together_count_each_record_once(
    make_settings, monkeypatch, known_at_first
):
    names = [{"signals": {"weights": {"wave": 1}}}, {}]
    system = Inline(make_settings(**names[not known_at_first]))
    chunk = system.chunk([event(n, "a", "wave") for n in range(200)])
    die_after_some_shards(system, chunk, monkeypatch)
    successor = Inline(make_settings(namespace=system.settings.namespace, **names[known_at_first]))
    successor.ingestor.resume(chunk.partition_id)
    successor.ingestor.apply([chunk])
    applied, duplicate, rejected = system.totals()
    assert (applied + rejected, duplicate) == (200, 0)
    assert applied and rejected


def test_a_kill_and_a_log_in_together_lose_no_event(settings, monkeypatch):
    system = Inline(settings)
    chunk = system.chunk([event(f"device{n}", "a") for n in range(40)])
    die_after_some_shards(system, chunk, monkeypatch)
    users = Users(settings, system.store)
    for n in range(40):
        users.apply(Merge(f"user{n}", T0 + 1, f"device{n}"))
    system.ingestor.resume(chunk.partition_id)
    system.ingestor.apply([chunk])
    assert system.totals() == (40, 0, 0)
    assert sorted(user for user, records in system.profiles().items() if records) == sorted(
        f"user{n}" for n in range(40)
    )
