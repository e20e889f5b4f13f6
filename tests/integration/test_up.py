"""`stream-rec up` with its own embedded servers, as real processes."""

import signal
import socket
import stat
import subprocess
from contextlib import closing

import httpx
import pytest
import redis

from stream_rec.kafka.publisher import Publisher
from stream_rec.kafka.sender import Sender
from stream_rec.local.environment import environment
from stream_rec.local.valkey import Valkey
from stream_rec.settings import Settings
from stream_rec.store import Store
from tests.support.polling import eventually
from tests.support.records import clicks, outcomes
from tests.support.roles import gone
from tests.support.up import STREAM_REC, Up


def publish(up, records):
    """Returns the totals once the records are applied."""
    with closing(Store(up.settings)) as store:
        Publisher(up.settings, store, patience=120).publish(up.settings.topics.events, records, wait=True)
        return outcomes(store)


def refusal(settings, *arguments):
    done = subprocess.run(
        [*STREAM_REC, *arguments], env=environment(settings), capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr


def test_up_restarts_what_dies_keeps_its_state_and_leaves_nothing_behind(process_group, tmp_path):
    settings = Settings(data_dir=tmp_path, kafka_options={"session_timeout_seconds": 2})
    with Up(process_group, settings) as first:
        assert httpx.get(f"{first.url}/readyz").status_code == 200
        assert stat.S_IMODE((tmp_path / "endpoints.json").stat().st_mode) == 0o600
        lookups = redis.Redis.from_url(first.endpoints["redis"])
        assert lookups.config_get("bind", "appendonly", "maxmemory-policy") == {
            "bind": "127.0.0.1",
            "appendonly": "yes",
            "maxmemory-policy": "noeviction",
        }
        assert first.child("train").nice() > first.child("rank").nice() or first.child("rank").nice() == 19
        assert f"process {first.process.pid}" in refusal(settings, "up", "--port", "0")
        assert publish(first, clicks(500)) == {"applied": 500}

        victims = [first.child("ingest"), first.child("valkey-server"), first.child("broker")]
        for victim in victims:
            victim.kill()
        eventually(lambda: gone(victims) and first.child("ingest") and first.child("valkey-server"))
        assert publish(first, clicks(500, first=500)) == {"applied": 1000}
        eventually(lambda: lookups.exists("rec:user:u1", "rec:trending") == 2)

        first.child("ingest").suspend()  # so that these are acknowledged, and not applied
        Sender(first.settings, 60).send(first.settings.topics.events, clicks(200, first=2000))
        children = first.children()
        first.process.kill()
        eventually(lambda: gone(children))

    with Up(process_group, settings) as second:
        assert second.endpoints["redis"] == first.endpoints["redis"]
        assert second.endpoints["kafka"] == first.endpoints["kafka"]
        assert lookups.exists("rec:user:u1")
        assert publish(second, clicks(100, first=1000)) == {"applied": 1300}
        children = second.children()
        second.process.send_signal(signal.SIGINT)
        assert second.process.wait(60) == 0
        assert gone(children)
    assert not (tmp_path / "endpoints.json").exists()
    assert "Traceback" not in second.log.read_text()


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"port {port}" in refusal(Settings(data_dir=tmp_path), "up", "--port", port)


@pytest.mark.parametrize("command", [("up", "--port", "0"), ("worker", "ingest")])
def test_a_redis_that_would_evict_is_refused(process_group, tmp_path, command):
    server = Valkey(tmp_path / "valkey", process_group, ["--maxmemory-policy", "allkeys-lru"])
    try:
        assert "allkeys-lru" in refusal(Settings(data_dir=tmp_path, redis=server.url), *command)
    finally:
        server.stop()
