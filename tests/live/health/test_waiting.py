"""A worker's reason for waiting, on its way to the log, the status and an alert."""

import logging
import threading
import time

import pytest

from stream_rec.live.health.pulse import LOADING, Pulse
from stream_rec.live.health.reading import Reading
from stream_rec.live.pacing import keep_trying
from stream_rec.roles.monitor.rules import Memory, Rules
from stream_rec.roles.monitor.window import Window
from stream_rec.store import Unavailable
from tests.support.polling import eventually

CAUSE = "The disk is full."


@pytest.fixture
def settings(settings):
    monitoring = settings.monitoring.model_copy(update={"silent_seconds": 1.5})
    return settings.model_copy(update={"monitoring": monitoring})


@pytest.fixture
def seen(settings, store):
    """The rank worker as the status shows it, and the message of its alert."""

    def look():
        reading, window = Reading.take(store, 0), Window(30)
        window.add(reading)
        findings = Rules(settings, Memory()).judge(window, (), 0)
        return reading.totals(settings)["workers"]["rank"]["processes"][0], findings["worker_waiting", "rank"]

    return look


@pytest.mark.parametrize(("report", "state"), [(Pulse.wait, "waiting"), (Pulse.beat, "running")])
def test_a_lasting_wait_is_named_until_it_ends(settings, seen, caplog, monkeypatch, report, state):
    monkeypatch.setattr("stream_rec.live.health.pulse._REMINDER_SECONDS", 0.3)
    caplog.set_level(logging.INFO)
    pulse = Pulse("rank", settings)

    def raised():
        report(pulse, CAUSE)
        process, alert = seen()
        assert (process["state"], process["waiting"]["cause"]) == (state, CAUSE)
        return alert.endswith(CAUSE)

    eventually(raised)
    assert time.time() - pulse.about["started"] > 1.5
    assert caplog.text.count(CAUSE) > 1
    assert pulse.ready() == (state == "running")

    def cleared():
        pulse.beat()
        process, alert = seen()
        return (process["state"], process["waiting"], alert) == ("running", None, "")

    eventually(cleared)
    assert caplog.text.count("Working again") == 1


def test_only_a_long_load_is_logged(settings, seen, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    pulse = Pulse("rank", settings)
    pulse.wait(LOADING)
    assert seen()[0]["waiting"]["cause"] == LOADING
    pulse.beat()
    assert LOADING not in caplog.text and "Working again" not in caplog.text
    monkeypatch.setattr("stream_rec.live.health.pulse._REMINDER_SECONDS", 0.1)
    eventually(lambda: pulse.wait(LOADING) or LOADING in caplog.text)


def test_a_refusal_by_redis_becomes_the_cause(settings, seen):
    stop, pulse = threading.Event(), Pulse("rank", settings)

    def refused():
        stop.set()
        raise Unavailable(CAUSE)

    keep_trying(refused, stop, pulse.wait)
    assert seen()[0]["waiting"]["cause"] == CAUSE
    pulse.close()
    assert (seen()[0]["state"], seen()[0]["waiting"]) == ("stopped", None)
