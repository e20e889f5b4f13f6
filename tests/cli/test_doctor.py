"""The command. tests/live/doctor has each finding."""

import json
import socket
import subprocess
from contextlib import closing

import pytest

from stream_rec.local.environment import environment
from stream_rec.local.valkey import LOOPBACK
from stream_rec.settings import Settings
from stream_rec.store import Store
from tests.support.polling import eventually
from tests.support.up import STREAM_REC, Up

SECRET = "hunter2"


def doctor(settings, *options):
    command = [*STREAM_REC, "doctor", *options]
    return subprocess.run(command, env=environment(settings), capture_output=True, text=True, timeout=60)


def test_a_running_up_is_sound(stack):
    eventually(lambda: stack.cli("doctor", check=False).stdout.endswith("Problems: 0. Warnings: 0.\n"), 120)
    report = json.loads(stack.cli("doctor", "--json").stdout)
    assert report["ok"] is True
    checks = {result["check"] for result in report["results"]}
    assert checks >= {"redis.rights", "redis.clock", "workers.running", "workers.clock", "settings"}


def test_every_role_runs_when_up_says_that_it_is_ready(process_group, tmp_path):
    with Up(process_group, Settings(data_dir=tmp_path)) as up, closing(Store(up.settings)) as store:
        eventually(lambda: "is ready" in up.log.read_text(), 120, interval=0.01)
        roles = {beat["role"] for beat in store.workers.read().values()}
        assert roles == {"ingest", "rank", "serve", "train", "monitor"}
        up.cli("doctor")
        assert "HTTP and console" in up.log.read_text()


def test_servers_that_never_answer_are_both_reported_with_no_secret():
    with socket.create_server((LOOPBACK, 0)) as mute:
        address = f"{LOOPBACK}:{mute.getsockname()[1]}"
        login = {"security_protocol": "SASL_PLAINTEXT", "sasl_username": "app", "sasl_password": SECRET}
        settings = Settings(
            kafka=address,
            kafka_options=login | {"timeout_seconds": 1},
            redis=f"redis://app:{SECRET}@{address}",
            redis_options={"timeout_seconds": 0.2},
        )
        done = doctor(settings, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == (1, False)
    assert [(result["check"], result["status"]) for result in report["results"]] == [
        ("redis.connection", "problem"),
        ("kafka.connection", "problem"),
    ]
    assert SECRET not in done.stdout + done.stderr


@pytest.mark.parametrize("password", [SECRET, f"{SECRET}/unescaped"])
def test_a_wrong_password_is_not_shown(redis_url, tmp_path, password):
    done = doctor(Settings(redis=redis_url.replace("://", f"://nobody:{password}@"), data_dir=tmp_path))
    assert done.returncode == 1 and done.stdout.startswith("problem  redis.connection")
    assert SECRET not in done.stdout + done.stderr
