import signal
import subprocess
import sys
from contextlib import closing

import psutil

from stream_rec.local.environment import environment
from stream_rec.local.processes import ProcessGroup, stop
from stream_rec.settings import Settings, load_settings
from tests.support.polling import eventually
from tests.support.roles import gone

PARENT = """
import time
from stream_rec.local.processes import ProcessGroup
group = ProcessGroup()
group.spawn(["sleep", "300"])
group._guard.kill()
group._guard.wait()
group.keep_guard()
print("started", flush=True)
time.sleep(300)
"""


def test_children_end_with_a_parent_that_is_killed_even_after_their_guard_was_replaced():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        parent.kill()
    assert len(children) == 2
    eventually(lambda: gone(children))


def test_stop_ends_frozen_and_stubborn_processes():
    with closing(ProcessGroup()) as group:
        frozen = group.spawn(["sleep", "300"])
        stubborn = group.spawn(["sh", "-c", "trap '' TERM; echo; exec sleep 300"], stdout=subprocess.PIPE)
        with stubborn.stdout:
            stubborn.stdout.readline()
        frozen.send_signal(signal.SIGSTOP)
        stop([frozen, stubborn], grace_seconds=0.5)
    assert (frozen.returncode, stubborn.returncode) == (-signal.SIGTERM, -signal.SIGKILL)


def test_a_child_reads_back_the_same_settings_secrets_included(monkeypatch, tmp_path):
    settings = Settings(
        kafka="127.0.0.1:1",
        namespace="007",
        data_dir=tmp_path,
        embedded_broker=True,
        api_key='se"cret with spaces',
        signals={"weights": {"share": 2.0}},
        events={"topics": {"Clicks": "click"}},
        kafka_options={"security_protocol": "SASL_SSL", "sasl_username": "rec", "sasl_password": "p{}"},
    )
    monkeypatch.setenv("STREAM_REC_REDIS", "redis://inherited")
    monkeypatch.setattr("os.environ", environment(settings))
    assert load_settings(discover=False).model_dump() == settings.model_dump()
