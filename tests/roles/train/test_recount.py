"""Counting the shared counts afresh: beside live events, after a failover, and under new weights."""

import threading

import pytest

from stream_rec.live import follower as following
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.live.follower import Follower
from stream_rec.roles.train.recount import recount_if_requested
from tests.support.counts import assert_same_counts
from tests.support.inline import T0, Inline, event, taste_groups

END = T0 + 20_000


@pytest.fixture
def right(make_settings):
    system = Inline(make_settings())
    system.send(taste_groups())
    return system


def test_events_that_come_during_a_recount_count_once(settings, right, monkeypatch):
    system, events = Inline(settings), taste_groups()
    system.send(events[:320])
    del events[:320]
    scan = system.store.shards.scan

    def scan_beside_ingest(*arguments):
        for page in scan(*arguments):
            system.send([events.pop(0) for _ in range(min(len(events), 15))])
            yield page

    monkeypatch.setattr(system.store.shards, "scan", scan_beside_ingest)
    system.store.recounts.request()
    assert recount_if_requested(settings, system.store)
    assert not recount_if_requested(settings, system.store)
    assert len(events) < 200
    system.send(events)
    assert_same_counts(system, right, END)


def test_events_that_a_failover_lost_after_a_checkpoint_count_once(settings, right):
    system, events = Inline(settings), taste_groups()
    first = system.send(events[:400])
    system.ingestor.tick()
    connection, shard = system.store.connection, system.store.shards.keys[3]
    replica = {key: connection.call("DUMP", key) for key in system.dump() if key.startswith(shard.prefix)}
    second = system.send(events[400:])
    Checkpoints(settings, system.store).write()
    for key, value in replica.items():
        connection.call("RESTORE", key, 0, value, "REPLACE")
    assert system.ingestor.resume(first.partition_id) == 400
    system.ingestor.apply([second])
    with pytest.raises(AssertionError):
        assert_same_counts(system, right, END)  # whoever loads these counts sees the gap, and asks
    assert recount_if_requested(settings, system.store)
    assert system.totals() == right.totals()
    assert_same_counts(system, right, END)


def test_new_weights_reach_the_counts(make_settings):
    system, weights = Inline(make_settings()), {"signals": {"weights": {"click": 0.9, "view": -0.5}}}
    right = Inline(make_settings(**weights))
    for one in (system, right):
        one.send([*taste_groups(), *(event(f"a{n}", "viewed", "view", 13_000) for n in range(9))])
    system.store.recounts.request()
    recount_if_requested(make_settings(namespace=system.settings.namespace, **weights), system.store)
    assert system.profiles() == right.profiles()
    assert_same_counts(system, right, END)


@pytest.fixture
def slow_loads(monkeypatch):
    """Loads wait for the event that this gives."""
    go, replica = threading.Event(), following.Replica
    monkeypatch.setattr(following, "_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(following, "Replica", lambda *arguments: go.wait(30) and replica(*arguments))
    return go


def test_lists_follow_events_while_a_recount_loads(right, slow_loads):
    slow_loads.set()
    right.rank()
    slow_loads.clear()
    right.store.recounts.request()
    recount_if_requested(right.settings, right.store)
    right.send([event("new", "a1", at=20_000)])
    right.rank_until(lambda: right.cached("user:new"))
    assert right.ranker.follower.recount == 0
    slow_loads.set()
    right.rank_until(lambda: right.ranker.follower.recount == 1)


def test_a_slow_load_keeps_saying_so(right, slow_loads):
    causes = []

    def on_wait(cause):
        causes.append(cause)
        if len(causes) == 3:
            slow_loads.set()

    assert Follower(right.settings, right.store, on_wait=on_wait).engine.clock > 0
    assert causes[:3] == [following.LOADING] * 3
