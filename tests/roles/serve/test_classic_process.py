import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from stream_rec.errors import StreamRecError
from stream_rec.live.users.changes import Users
from stream_rec.local.environment import environment
from stream_rec.roles.serve import classic_process
from stream_rec.roles.serve.classic_models import ClassicModels
from stream_rec.roles.serve.classic_process import ClassicProcess
from stream_rec.schema.changes import Erase
from stream_rec.signals.records import Profiles
from stream_rec.threads import in_thread
from tests.support.inline import Inline, event
from tests.support.polling import eventually
from tests.support.roles import gone

SERVER = """
import time
from stream_rec.roles.serve.classic_process import ClassicModels, ClassicProcess
from stream_rec.settings import load_settings
process = ClassicProcess()
process.call(load_settings(), ClassicModels.tidy)
print("started", flush=True)
time.sleep(300)
"""


@pytest.fixture
def system(make_settings):
    system = Inline(make_settings())
    system.send([event(user, item) for user in ("ann", "bob") for item in "xy"])
    return system


def children(pid=None):
    running = [child for child in psutil.Process(pid).children() if not gone([child])]
    return [child for child in running if classic_process.__name__ in child.cmdline()]


def anns_profile(system):
    return Profiles.unpack([system.store.shards.user("ann")[0]])


def test_a_failure_and_a_death_are_explained_and_the_next_call_works(system, monkeypatch):
    others = set(children())
    with closing(ClassicProcess()) as process:

        def alike(name="user-knn", settings=system.settings):
            found = process.call(settings, ClassicModels.similar_users, name, anns_profile(system), 5)
            return sorted(user for user, _ in found)

        with pytest.raises(StreamRecError, match="failed with TypeError"):
            alike("item-knn")
        [first] = set(children()) - others
        first.suspend()
        call = in_thread(alike)
        eventually(process._turn.locked)
        with pytest.raises(TimeoutError):
            call.result(0.2)
        first.kill()
        with pytest.raises(StreamRecError, match=r"was killed.*memory.*limits\.max_sample_events"):
            call.result(30)
        assert alike() == ["ann", "bob"]

        limits = system.settings.limits.model_copy(update={"max_sample_events": 1})
        assert len(alike(settings=system.settings.model_copy(update={"limits": limits}))) == 1
        process.tidy()
        assert len(set(children()) - others) == 1
        monkeypatch.setattr(classic_process, "IDLE_SECONDS", 0)
        process.tidy()
        assert not set(children()) - others


def test_closing_ends_a_call_that_is_under_way(system):
    process = ClassicProcess()
    call = in_thread(lambda: process.call(system.settings, ClassicModels.prepare, "svd"))
    eventually(process._turn.locked, interval=0.001)
    process.close()
    with pytest.raises(StreamRecError, match="stopping"):
        call.result(30)


def test_the_process_ends_when_the_server_is_killed(system):
    command = [sys.executable, "-c", SERVER]
    with subprocess.Popen(command, env=environment(system.settings), stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline() == b"started\n"
            [child] = children(server.pid)
        finally:
            server.kill()
    eventually(lambda: gone([child]))


def test_an_erased_user_leaves_the_models_without_a_request(system):
    models = ClassicModels(system.settings, system.store)
    models.prepare("user-knn")
    models.tidy()
    assert list(models._fitted) == ["user-knn"]
    Users(system.settings, system.store).apply(Erase("bob", time.time()))
    models.tidy()
    assert not models._fitted
