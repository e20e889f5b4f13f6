"""docker-compose.yml, checked by Compose itself, and its commands run without Docker."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest
import redis
import yaml

from stream_rec.kafka.topic_check import check_topics, prepare_topics
from stream_rec.local.broker import Broker
from stream_rec.local.processes import stop
from stream_rec.local.valkey import LOOPBACK, Valkey, free_port
from stream_rec.store import Store
from tests.support.apache_kafka import NEWEST, Node
from tests.support.kafka_scenes import await_outcomes, open_transaction, settings_on
from tests.support.polling import eventually
from tests.support.records import clicks
from tests.support.roles import in_thread
from tests.support.up import STREAM_REC

ROOT = Path(__file__).parents[2]
KEY = "compose-test-key"


@pytest.fixture(scope="module")
def services():
    compose = shutil.which("docker-compose") or pytest.skip("docker-compose is not installed")
    command = [compose, "--file", ROOT / "docker-compose.yml", "config", "--format", "json"]
    resolved = subprocess.check_output(command, env=os.environ | {"STREAM_REC_API_KEY": KEY})
    return json.loads(resolved)["services"]


def test_every_service_is_checked_restarted_and_kept_off_the_network(services):
    assert set(services) == {"kafka", "redis", "ingest", "rank", "train", "monitor", "api"}
    for service in services.values():
        assert service["healthcheck"]["test"]
        assert service["restart"] == "unless-stopped"
        assert all(port["host_ip"] == LOOPBACK for port in service.get("ports", []))
        if "build" in service:
            assert service["user"] not in ("0", "root")
            assert f"USER {service['user']}\n" in (ROOT / "Dockerfile").read_text()


@contextmanager
def its_own_broker(process_group, folder):
    """Apache Kafka with the file's settings, named as the image names them. Gives the roles' address."""
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["kafka"]
    assert service["image"] == f"apache/kafka:{NEWEST}"
    ports = {port: str(free_port()) for port in ("19092", "9092", "9093")}
    addresses = ports | {"://:": f"://{LOOPBACK}:", "://kafka:": f"://{LOOPBACK}:", "localhost": LOOPBACK}
    properties = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): moved(str(value), addresses)
        for name, value in service["environment"].items()
    }
    node = Node(folder / "kafka", process_group, properties)
    node.format()
    node.start()
    try:
        node.wait_until_listening()
        yield f"{LOOPBACK}:{ports['19092']}"
    finally:
        node.kill()


@pytest.mark.kafka
def test_its_broker_takes_a_transaction_and_serves_ingest(process_group, redis_url, tmp_path):
    with its_own_broker(process_group, tmp_path) as address:
        settings = settings_on(address, redis_url)
        prepare_topics(settings)
        assert check_topics(settings) == []
        with in_thread("ingest", settings):
            open_transaction(address, settings.topics.events, clicks(20)).commit_transaction(60)
            await_outcomes(Store(settings), applied=20)


@contextmanager
def the_embedded_broker(process_group, folder):
    with closing(Broker()) as broker:
        yield broker.address


@pytest.mark.parametrize(
    "kafka", [the_embedded_broker, pytest.param(its_own_broker, marks=pytest.mark.kafka)]
)
def test_its_commands_settings_and_health_checks_work(services, process_group, tmp_path, kafka):
    """Only addresses change: each container's own become loopback ports. The roles create the topics."""
    with kafka(process_group, tmp_path) as address:
        valkey = Valkey(tmp_path / "redis", process_group, services["redis"]["command"][1:])
        running, checks, http_port = [valkey.process], [], free_port()
        try:
            for name, service in services.items():
                if "build" not in service:
                    continue
                addresses = {
                    "8720": str(http_port),
                    "8721": str(free_port()),
                    "kafka:19092": address,
                    "redis://redis:6379": valkey.url,
                    "0.0.0.0": LOOPBACK,
                }
                variables = {key: moved(value, addresses) for key, value in service["environment"].items()}
                with (tmp_path / f"{name}.log").open("wb") as log:
                    command = [*STREAM_REC, *service["command"]]
                    running.append(process_group.spawn(command, env=os.environ | variables, stderr=log))
                kind, program, *arguments = service["healthcheck"]["test"]
                assert (kind, program) == ("CMD", "python")
                checks.append([sys.executable, *(moved(argument, addresses) for argument in arguments)])

            def healthy(check):
                assert all(process.poll() is None for process in running)
                return subprocess.run(check, capture_output=True).returncode == 0

            for check in checks:
                eventually(lambda check=check: healthy(check), 200, check[-1], interval=0.3)

            url = f"http://{LOOPBACK}:{http_port}/v1/events?wait=true"
            events = [json.loads(value) for _, value in clicks(200)]
            assert httpx.post(url, json=events).status_code == 401
            answer = httpx.post(url, json=events, headers={"X-API-Key": KEY}, timeout=60)
            assert answer.json()["accepted"] == 200
            eventually(lambda: redis.Redis.from_url(valkey.url).exists("rec:user:u1", "rec:trending") == 2)
        finally:
            stop(running[1:])
            valkey.stop()


def moved(text, addresses):
    return re.sub("|".join(map(re.escape, addresses)), lambda found: addresses[found[0]], text)
