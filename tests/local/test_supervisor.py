"""The supervisor's rules, with small stand-ins for the roles that send real heartbeats."""

import signal
import sys
from contextlib import closing

import pytest

from stream_rec.errors import StreamRecError
from stream_rec.local import supervisor as module
from stream_rec.local.processes import ProcessGroup
from stream_rec.local.supervisor import Supervisor
from stream_rec.store import Store
from tests.support.polling import eventually

BEAT = """
import sys, time
from stream_rec.live.health.pulse import Pulse
from stream_rec.settings import load_settings
pulse = Pulse(sys.argv[1], load_settings())
while True:
    pulse.beat()
    time.sleep(0.1)
"""


@pytest.fixture
def supervise(settings, monkeypatch):
    def start(program):
        monkeypatch.setattr(module, "command_of", lambda role: [sys.executable, "-c", program, role])
        supervisor = Supervisor(settings, Store(settings), group, None)
        supervisor.start(["ingest", "rank"])
        return supervisor

    with closing(ProcessGroup()) as group:
        yield start


def test_a_frozen_worker_is_replaced(supervise, monkeypatch):
    supervisor = supervise(BEAT)
    eventually(supervisor.ready)
    frozen = supervisor._children["ingest"].process
    frozen.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(module, "_FRESH_SECONDS", 2)
        patch.setattr(supervisor, "_silence_limit", 0.5)
        eventually(lambda: supervisor.check() or supervisor._children["ingest"].process is not frozen)
    assert frozen.returncode == -signal.SIGKILL
    eventually(lambda: supervisor.check() or "ingest" in supervisor._beating())


def test_a_role_that_cannot_start_is_an_error(supervise):
    supervisor = supervise("raise SystemExit(3)")
    with pytest.raises(StreamRecError, match="ended with status 3 while starting"):
        eventually(supervisor.ready)
