"""What apps see while a server is down, and the backup procedure of docs/operations.md."""

import json
import shutil

import httpx
import pytest

from stream_rec import Client
from stream_rec.kafka.publisher import Publisher
from stream_rec.local.valkey import Valkey, free_port
from stream_rec.settings import Settings
from stream_rec.store import Store
from tests.chaos.state import State, Undisturbed, outdated_lists
from tests.support.polling import eventually
from tests.support.records import clicks, outcomes
from tests.support.roles import in_thread
from tests.support.servers import connect, listening, system_redis


@pytest.fixture
def valkey(request, process_group, tmp_path):
    binary = system_redis() if getattr(request, "param", "") == "redis-server" else None
    server = Valkey(tmp_path / "redis", process_group, binary=binary)
    yield server
    server.stop()


@pytest.fixture
def settings(broker, valkey, tmp_path):
    settings = Settings(
        kafka=broker.address,
        redis=valkey.url,
        embedded_broker=True,
        data_dir=tmp_path,
        http={"port": free_port()},
        kafka_options={"session_timeout_seconds": 2, "timeout_seconds": 2},
    )
    broker.create_topics(settings)
    return settings


def test_lists_outlast_kafka_and_the_workers_and_everything_resumes_after_redis(settings, broker, valkey):
    http = httpx.Client(base_url=f"http://127.0.0.1:{settings.http.port}", timeout=20)

    def post(first):
        events = [json.loads(value) for _, value in clicks(100, first)]
        return http.post("/v1/events?wait=true", json=events).status_code

    def read():
        return http.get("/v1/recommendations?user_id=u1")

    def readable():
        return read().status_code == 200 and read().json()["items"] and Client(valkey.url).recommend("u1")

    with http, in_thread("serve", settings):
        with in_thread("ingest", settings), in_thread("rank", settings):
            eventually(lambda: listening(settings.http.port) and post(0) == 200, 200)
            eventually(lambda: connect(valkey).exists("rec:user:u1"), 200)

            broker.control("broker_set_down", 1)
            assert post(100) == 503
            assert readable()
            broker.control("broker_set_up", 1)
            eventually(lambda: post(100) == 200, 60)

            valkey.process.kill()
            valkey.process.wait()
            assert (read().status_code, post(200)) == (503, 503)
            eventually(lambda: http.get("/readyz").status_code == 503)
            valkey.start()
            eventually(lambda: post(200) == 200, 60)
            eventually(lambda: outdated_lists(settings) == 0)
        assert readable()
    assert outcomes(Store(settings))["applied"] == 300


@pytest.mark.parametrize("valkey", ["valkey", "redis-server"], indirect=True)
def test_a_restored_backup_catches_up_from_kafka(settings, valkey, tmp_path):
    store, records, backup = Store(settings), clicks(900), tmp_path / "backup.rdb"
    publisher = Publisher(settings, store, patience=200)
    with in_thread("ingest", settings), in_thread("rank", settings):
        publisher.publish(settings.topics.events, records[:300], wait=True)
        connect(valkey).bgsave()
        eventually((valkey.folder / "dump.rdb").exists)
        shutil.copy(valkey.folder / "dump.rdb", backup)
        publisher.publish(settings.topics.events, records[300:600], wait=True)

        valkey.stop()
        shutil.rmtree(valkey.folder)
        valkey.folder.mkdir()
        shutil.copy(backup, valkey.folder / "appendonly.aof")
        valkey.start()
        assert outcomes(store)["applied"] >= 300

        publisher.publish(settings.topics.events, records[600:], wait=True)
        expected = Undisturbed(settings).after(records)
        eventually(lambda: State.read(settings).differences(expected) == [])
        eventually(lambda: outdated_lists(settings) == 0)
