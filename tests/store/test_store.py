import json
import re
import time

import numpy as np
import pytest

from stream_rec.errors import StreamRecError
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.live.users.changes import Users
from stream_rec.local.valkey import Valkey
from stream_rec.roles.train.fitting import train_now
from stream_rec.schema.changes import Erase, SetInterests
from stream_rec.schema.items import Interests
from stream_rec.store import Store, Unavailable
from tests.support.inline import Inline, event, taste_groups


@pytest.fixture
def own_redis(tmp_path, process_group):
    server = Valkey(tmp_path, process_group)
    yield server
    server.stop()


def test_an_unknown_format_is_refused(settings):
    store = Store(settings).open()
    store.connection.call("SET", store.keys.format, json.dumps({"version": 3}))
    with pytest.raises(StreamRecError, match="format version 3"):
        store.open()


@pytest.mark.parametrize(
    ("changed", "cause"),
    [({"redis_options": {"shards": 4}}, "16 shards"), ({"privacy": {"pseudonym_key": "k"}}, "pseudonym_key")],
)
def test_settings_that_would_misread_the_data_are_refused(settings, make_settings, changed, cause):
    Store(settings).open()
    with pytest.raises(StreamRecError, match=cause):
        Store(make_settings(namespace=settings.namespace, **changed)).open()


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-ttl"])
def test_an_eviction_policy_is_refused(make_settings, own_redis, policy):
    store = Store(make_settings(redis=own_redis.url))
    store.connection.client.config_set("maxmemory-policy", policy)
    with pytest.raises(StreamRecError, match=policy):
        store.open()


def test_a_full_redis_and_flushed_scripts_lose_nothing(make_settings, own_redis):
    system = Inline(make_settings(redis=own_redis.url))
    chunk, client = system.chunk(taste_groups()), system.store.connection.client
    client.config_set("maxmemory", 1)
    with pytest.raises(Unavailable, match="maxmemory"):
        system.ingestor.apply([chunk])
    assert system.profiles() == {}
    client.config_set("maxmemory", 0)
    client.script_flush()
    system.ingestor.apply([chunk])
    assert system.totals() == (640, 0, 0)


def test_an_acl_user_confined_to_the_namespace_can_do_everything(make_settings, own_redis):
    admin = Store(make_settings(redis=own_redis.url)).connection
    admin.call(
        "ACL", "SETUSER", "app", "on", ">hunter2", "~shop:*", "&shop:*", "+@all", "-@dangerous", "+info"
    )
    address = re.sub("//.*@", "//", own_redis.url)
    system = Inline(
        make_settings(
            redis=address, namespace="shop", redis_options={"username": "app", "password": "hunter2"}
        )
    )
    system.send(taste_groups())
    system.rank()
    assert system.cached("user:a0").source == "personal"
    with pytest.raises(Unavailable) as error:
        Store(make_settings(redis=address.replace("//", "//app:hunter3@"))).open()
    assert "hunter" not in str(error.value)


def test_a_snapshot_is_swapped_whole_and_only_over_the_one_it_follows(settings):
    snapshots = Store(settings).snapshots
    big = {"x": np.random.default_rng(0).random(400_000)}
    assert snapshots.publish("model", big, {"n": 1}, None)
    assert not snapshots.publish("model", {"x": np.zeros(1)}, {"n": 2}, None)
    manifest, arrays = snapshots.load("model")
    assert manifest.chunks > 1 and manifest.details == {"n": 1}
    assert np.array_equal(arrays["x"], big["x"])
    assert snapshots.publish("model", {"x": np.zeros(1)}, {"n": 3}, manifest)
    assert snapshots.load("model")[1]["x"].tolist() == [0]


# Keys with no Redis lifetime, by last part. keys.py says what bounds each, and other tests show it.
CAPPED = {
    "format", "progress", "partitions", "workers", "snapshot", "state", "counters", "journal",
    "heads", "accounts", "erased", "changed", "stale", "claims", "catalogue", "blocked", "blocks",
    "settings", "versions", "controls", "pieces", "erased-ahead", "retractions", "retracted", "recounts",
    "recent",
    "ranked",
}  # fmt: skip


def test_every_key_has_a_lifetime_or_is_known_to_be_capped(settings):
    system = Inline(settings)
    users = Users(settings, system.store)
    system.send(taste_groups())
    system.send_items([{"item_id": "a1", "hidden": True}])
    system.rank_until(lambda: system.cached("similar:a2") and system.cached("user:a0"))
    system.send([event("a0", "a2", "impression", list_id=system.cached("user:a0").list_id)])
    users.apply(SetInterests("a1", time.time(), Interests(("x",))))
    users.apply(Erase("a2", time.time()))
    Checkpoints(settings, system.store).write()
    train_now(settings, system.store)
    lifetimes = {key: system.store.connection.call("PTTL", key) for key in system.dump()}
    lasting = {key.rpartition(":")[2] for key, lifetime in lifetimes.items() if lifetime == -1}
    assert {"heads", "snapshot", "erased", "blocked"} <= lasting <= CAPPED
    assert any(":feedback:" in key for key in lifetimes)


def test_recent_users_are_the_latest_and_few_and_go_when_erased(settings, monkeypatch):
    monkeypatch.setattr("stream_rec.store.shards._NOTING_COMMITS", 100)
    system = Inline(settings)
    for number in range(40):
        system.send([event(f"u{number}-{n}", "a1") for n in range(64)])
    system.send([event("ana", "a1")])
    recent = [user for user, _ in system.store.shards.recent()]
    assert "ana" in recent[:5] and len(recent) == 16 * len(system.store.shards)
    assert not any(user.startswith("u0-") for user in recent)
    Users(settings, system.store).apply(Erase("ana", time.time()))
    assert "ana" not in dict(system.store.shards.recent())
