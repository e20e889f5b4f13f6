import json
import logging
import socket
import subprocess
import sys

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_rec.errors import StreamRecError
from stream_rec.live.health import probes
from stream_rec.live.health.logs import JsonFormatter
from stream_rec.live.health.pulse import Pulse
from stream_rec.live.health.status import status
from stream_rec.local.valkey import LOOPBACK
from tests.support.inline import Inline, event
from tests.support.polling import eventually


@pytest.fixture
def probed():
    """`probed(role, settings)` gives a pulse and a function that asks its probe server."""
    servers = []

    def start(role, settings):
        pulse = Pulse(role, settings)
        servers.append(probes.start(role, settings, pulse))
        url = f"http://{LOOPBACK}:{pulse.about['probe_port']}"
        return pulse, lambda path: httpx.get(url + path, trust_env=False, verify=False)

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def dead_address():
    """A port that is ours, and refuses connections."""
    with socket.socket() as holder:
        holder.bind((LOOPBACK, 0))
        yield f"{LOOPBACK}:{holder.getsockname()[1]}"


def samples(response):
    families = text_string_to_metric_families(response.text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_readiness_follows_progress_while_health_follows_the_process(make_settings, probed):
    pulse, ask = probed("ingest", make_settings(monitoring={"silent_seconds": 3}))
    assert (ask("/healthz").status_code, ask("/readyz").status_code) == (200, 503)
    pulse.beat(partitions=6)
    assert ask("/readyz").status_code == 200
    found = samples(ask("/metrics"))
    assert (found["stream_rec_ready", "ingest"], found[("stream_rec_worker_partitions",)]) == (1, 6)
    eventually(lambda: ask("/readyz").status_code == 503, interval=0.2)
    assert (ask("/healthz").status_code, ask("/other").status_code) == (200, 404)


def test_a_monitor_serves_the_totals_and_no_user_id(settings, probed):
    system = Inline(settings)
    system.send([event("someone", "x"), event("someone", "x"), event("someone", "y", "skip"), b"{"])
    system.rank()
    system.ranker.close()
    response = probed("monitor", settings)[1]("/metrics")
    found = samples(response)
    assert found["stream_rec_events_total", "click", "applied"] == 1
    assert found["stream_rec_events_total", "click", "duplicate"] == 1
    assert sum(value for key, value in found.items() if key[0] == "stream_rec_rejected_events_total") == 1
    assert found["stream_rec_freshness_seconds_bucket", "+Inf"] == 1
    assert found[("stream_rec_freshness_seconds_count",)] == 1
    assert found[("stream_rec_freshness_seconds_sum",)] > 0
    assert "someone" not in response.text


def test_a_scrape_says_that_redis_is_down(make_settings, probed, dead_address):
    ask = probed("monitor", make_settings(redis=f"redis://{dead_address}"))[1]
    assert samples(ask("/metrics"))[("stream_rec_redis_up",)] == 0


def test_a_taken_port_names_its_setting(make_settings, probed):
    taken = probed("rank", make_settings())[0].about["probe_port"]
    with pytest.raises(StreamRecError, match=r"monitoring\.probe_ports\.rank"):
        probed("rank", make_settings(monitoring={"probe_ports": {"rank": taken}}))


def test_status_answers_without_kafka_or_a_monitor_and_tells_no_secret(make_settings, dead_address):
    settings = make_settings(api_key="hush-hush", privacy={"pseudonym_key": "hush-hush"})
    system = Inline(settings)
    system.send([event("u", "x"), event("u", "x"), b"null"])
    body = status(settings.model_copy(update={"kafka": dead_address}), system.store)
    assert (body["lag"], body["events"]) == (None, {"applied": 1, "duplicate": 1, "rejected": 1})
    assert [(alert["alert"], alert["subject"]) for alert in body["alerts"]] == [("worker_missing", "monitor")]
    assert "hush" not in json.dumps(body) and settings.redis not in json.dumps(body)


def test_status_loads_no_numerical_code():
    check = "import sys, stream_rec.live.health.status; print({'numpy', 'numba', 'faust'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"


def test_a_log_record_is_one_line_of_json():
    try:
        raise ValueError("two\nlines")
    except ValueError:
        fields = {"msg": "%s failed", "args": ("a\nfit",), "levelname": "ERROR", "exc_info": sys.exc_info()}
    line = JsonFormatter().format(logging.makeLogRecord(fields | {"fields": {"alert": "model_failed"}}))
    record = json.loads(line)
    assert "\n" not in line and record["exception"].endswith("two\nlines")
    assert (record["level"], record["message"], record["alert"]) == ("error", "a\nfit failed", "model_failed")
