import shutil

import pytest

from stream_rec.local.valkey import LOOPBACK, Valkey
from stream_rec.store import Store
from stream_rec.store.server import least_rights
from tests.support.polling import eventually
from tests.support.servers import connect


@pytest.fixture
def server(tmp_path, process_group):
    server = Valkey(tmp_path / "redis", process_group, ["--repl-diskless-sync-delay", "0"])
    yield server
    server.process.kill()


@pytest.fixture
def settings(make_settings, server):
    settings = make_settings(redis=server.url)
    Store(settings).open()
    return settings


def test_a_sound_redis_passes_and_an_unused_namespace_is_left_empty(doctor, settings, make_settings, server):
    assert doctor(settings, "redis") == []
    changes = connect(server).info("persistence")["rdb_changes_since_last_save"]
    [unused] = doctor(make_settings(redis=server.url), "redis")
    assert (unused.check, unused.status) == ("redis.data", "warning")
    assert connect(server).info("persistence")["rdb_changes_since_last_save"] == changes


@pytest.mark.parametrize(
    ("name", "value", "check", "words"),
    [
        ("maxmemory-policy", "volatile-lru", "redis.eviction", "volatile-lru"),
        ("maxmemory", "100kb", "redis.memory", "% of maxmemory"),
        ("appendonly", "no", "redis.persistence", "no append-only file and no replica"),
    ],
)
def test_a_setting_of_redis_that_loses_data(doctor, settings, server, name, value, check, words):
    connect(server).config_set(name, value)
    [found] = doctor(settings, "redis")
    assert (found.check, found.status) == (check, "problem")
    assert words in found.message and name in found.remedy


def test_a_replica_makes_the_lack_of_a_file_a_warning(doctor, settings, server, tmp_path, process_group):
    connect(server).config_set("appendonly", "no")
    replica = Valkey(tmp_path / "replica", process_group, ["--replicaof", LOOPBACK, str(server.port)])
    eventually(lambda: connect(server).info("replication")["connected_slaves"])
    [found] = doctor(settings, "redis")
    replica.process.kill()
    assert (found.check, found.status) == ("redis.persistence", "warning")


def test_a_disk_that_takes_no_writes(doctor, settings, server):
    shutil.rmtree(server.folder)
    connect(server).bgsave()
    eventually(lambda: connect(server).info("persistence")["rdb_last_bgsave_status"] == "err")
    [found] = doctor(settings, "redis")
    assert "could not write to its disk" in found.message


@pytest.mark.parametrize("taken", ["-info", "-hset", "-@scripting", "resetchannels", "resetkeys"])
def test_the_remedy_for_a_missing_right_works(doctor, settings, make_settings, server, taken):
    def grant(rules):
        connect(server).execute_command("ACL", "SETUSER", "app", *rules.split())

    grant(f"on >secret {least_rights(settings.namespace)} {taken}")
    login = {"username": "app", "password": "secret"}
    confined = make_settings(redis=server.url, namespace=settings.namespace, redis_options=login)
    [found] = doctor(confined, "redis")
    assert (found.check, found.status) == ("redis.rights", "problem")
    grant(found.remedy.split("`")[1].removeprefix("ACL SETUSER NAME "))
    assert doctor(confined, "redis") == []


@pytest.mark.parametrize("changed", [{"redis_options": {"shards": 3}}, {"privacy": {"pseudonym_key": "new"}}])
def test_settings_that_would_misread_the_data(doctor, settings, make_settings, changed):
    [found] = doctor(make_settings(redis=settings.redis, namespace=settings.namespace, **changed), "redis")
    [(section, [name])] = changed.items()
    assert (found.check, found.status) == ("redis.data", "problem")
    assert f"{section}.{name}" in found.message


def test_data_of_the_first_release_is_reported_and_not_converted(doctor, settings, server):
    key, first = Store(settings).keys.format, b'{"version": 1, "shards": 16, "pseudonyms": ""}'
    connect(server).set(key, first)
    [found] = doctor(settings, "redis")
    assert (found.check, found.status) == ("redis.data", "warning")
    assert connect(server).get(key) == first


@pytest.mark.parametrize(("ahead", "words"), [(600, "s behind this"), (-600, "s ahead of this")])
def test_a_clock_that_differs(doctor, settings, ahead, words):
    [found] = doctor(settings, "redis", ahead)
    assert found.check == "redis.clock" and words in found.message
    assert int(found.message.split()[5]) == pytest.approx(600, abs=5)
