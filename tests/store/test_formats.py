"""What a release has stored must open in every later one.

Each sample holds the commands that rebuild a small namespace as that format wrote it: a checkpoint with
deltas after it, a model, a catalogue, a merge and an erasure. Never regenerate one that has been released.
"""

import json
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count

import msgspec
import pytest
from msgspec.structs import replace

from stream_rec import Client
from stream_rec.engine.query import Query
from stream_rec.errors import StreamRecError
from stream_rec.ids import shard_of
from stream_rec.live.users.export import export_user
from stream_rec.roles.train.recount import recount_if_requested
from stream_rec.schema.items import Item
from stream_rec.settings.storage import ListSettings
from stream_rec.store import Store, Unavailable, migration
from stream_rec.store.connection import Connection
from tests.support.counts import counts_of
from tests.support.inline import T0, Inline, event
from tests.support.samples import load_sample


@pytest.fixture
def stored(make_settings):
    """`stored(format)`: the settings of a namespace that holds that sample, and a connection to its Redis."""

    def load(version):
        settings = make_settings(signals={"weights": {"share": 0.9}})
        return settings, load_sample(settings, version)

    return load


def export(system, user):
    return export_user(system.settings, system.store, user, system.ranker.follower.engine.name_of)


@pytest.mark.parametrize(("version", "events"), [(1, 650), (2, 779)])
def test_a_sample_opens_whole(stored, version, events):
    system = Inline(stored(version)[0])
    assert system.totals() == (events, 0, 1)
    assert system.ingestor.resume("rec.events/0") == events + 1

    engine, ann = system.ranker.follower.engine, export(system, "ann")
    assert ann["events"] == [
        {"item_id": "a1", "event": "watch", "timestamp": T0 + 13000, "watch_ratio": 0.5},
        {"item_id": "a2", "event": "rating", "timestamp": T0 + 13001.25, "rating": 4},
        {"item_id": "a3", "event": "share", "timestamp": T0 + 13002},
    ]
    assert (ann["interests"]["tags"], ann["merged"][0]["stored_as"]) == (("x",), "guest")
    assert replace(engine.item("a1"), first_seen=None) == Item(
        "a1", "First", tags=("x",), features={"f": 0.5}
    )
    assert (engine.model.version, len(engine.model.keys)) == (1, 79)  # one item has too few users
    assert engine.similar("c0", Query(1), 1).items == ["c1"]

    system.rank()
    listed = system.cached("user:ann").items
    assert {item[0] for item in listed[:10]} == {"a"}
    assert "a4" not in listed
    assert [one["item_id"] for one in export(system, "ann")["merged"][0]["events"]] == ["a3"]

    again = [event("ann", "a1", "watch", 13000, watch_ratio=0.5), event("ann", "x", event_id="r1")]
    system.send([*again, event("erased", "b1", at=13003), event("guest", "a3", "share", 13002)])
    assert system.totals() == (events, 4, 1)


def test_converted_users_have_their_lists_refreshed_without_acting(stored):
    system = Inline(stored(1)[0].model_copy(update={"lists": ListSettings(ttl_days=1e5)}))
    system.store.connection.run([("DEL", keys.changed, keys.stale) for keys in system.store.shards.keys])
    system.rank_until(lambda: all(system.cached(f"user:b{n}") for n in range(40)))


def test_the_counts_of_format_1_serve_until_they_are_recounted_without_the_erased(stored, make_settings):
    system, fresh = Inline(stored(1)[0]), Inline(make_settings(signals={"weights": {"share": 0.9}}))
    assert len(system.ranker.follower.engine.trending(Query(50), 0).items) == 50
    system.rank()
    assert recount_if_requested(system.settings, system.store)
    for user in system.profiles():
        fresh.send([one | {"user_id": user} for one in export(system, user)["events"]])
    (votes, pairs), (right_votes, right_pairs) = (counts_of(one, T0 + 20_000) for one in (system, fresh))
    assert (votes, pairs) == (
        {key: pytest.approx(row, abs=1e-4) for key, row in right_votes.items()},
        right_pairs,
    )


@contextmanager
def killed_at(monkeypatch, step):
    """The command with this number is the last that reaches Redis."""
    call, numbers = Connection.call, count(1)

    def fatal(self, *command):
        reply = call(self, *command)
        if next(numbers) == step:
            raise KeyboardInterrupt
        return reply

    with monkeypatch.context() as patch:
        patch.setattr(Connection, "call", fatal)
        yield


def test_a_conversion_that_is_killed_again_and_again_ends_as_an_undisturbed_one(stored, monkeypatch):
    monkeypatch.setattr(migration, "_LEASE_SECONDS", 0.02)
    undisturbed, (settings, _) = Inline(stored(1)[0]), stored(1)
    for step in count(1, 4):
        with suppress(KeyboardInterrupt), killed_at(monkeypatch, step):
            Store(settings).open()
            break
    assert step > 50
    system = Inline(settings)
    assert system.profiles() == undisturbed.profiles()
    keys, right_keys = ({key.partition(":")[2] for key in one.dump()} for one in (system, undisturbed))
    assert keys == right_keys
    assert export(system, "ann") == export(undisturbed, "ann")


def test_processes_that_start_together_convert_once(stored):
    undisturbed, (settings, _) = Inline(stored(1)[0]), stored(1)
    threads = [threading.Thread(target=Store(settings).open) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert Inline(settings).profiles() == undisturbed.profiles()


def test_nothing_is_converted_while_the_old_release_runs_and_it_cannot_write_afterwards(stored, monkeypatch):
    settings, connection = stored(1)
    store, sleep = Store(settings), time.sleep

    def beat(seconds=0):
        sleep(0.001)
        store.workers.beat("ingest", "ingest-old", {})

    beat()
    with monkeypatch.context() as patch, pytest.raises(StreamRecError, match=r"0\.1\.0 .*ingest-old"):
        patch.setattr(migration.time, "sleep", beat)
        store.open()
    assert json.loads(connection.call("GET", store.keys.format))["version"] == 1
    with Client(settings.redis, settings.namespace) as client:  # apps may upgrade first
        assert client.trending() == []

    monkeypatch.setattr(migration, "_WATCH_SECONDS", 0.05)
    store.open()
    with pytest.raises(Unavailable, match="WRONGTYPE"):
        connection.call("HMGET", f"{settings.namespace}:{{0}}:profiles", "ann")


def test_ids_that_format_1_merged_into_each_other_keep_their_events(stored):
    settings, connection = stored(1)
    before = Inline(stored(1)[0])
    for user, other in (("a0", "a1"), ("a1", "a0")):
        account = msgspec.msgpack.encode(
            {"merged_into": other, "merged_at": T0 + 20_000.0, "aliases": [other]}
        )
        connection.call("HSET", f"{settings.namespace}:{{{shard_of(user, 16)}}}:accounts", user, account)
    system = Inline(settings)
    system.rank()
    assert sum(len(export(system, user)["events"]) for user in ("a0", "a1")) == sum(
        len(export(before, user)["events"]) for user in ("a0", "a1")
    )


def test_format_2_keeps_long_profiles_retractions_and_attributes(stored):
    system = Inline(stored(2)[0])
    system.send([event("long", "junk", at=1), event("long", "private", at=2), event("new", "junk", at=3)])
    long = export(system, "long")
    assert [(one["item_id"], one["quantity"]) for one in long["events"]] == [(f"l{n}", 3) for n in range(125)]
    assert [one["event"] for one in long["undone_events"]] == ["like", "unlike"]
    assert export(system, "new") is None
    assert export(system, "ann")["attributes"] == {"country": "se"}
