"""The processes under test, with handles to start, find and stop each."""

import sys
from contextlib import closing, suppress

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.lag import LagMeter
from stream_rec.local.processes import stop
from stream_rec.store import Store, Unavailable
from tests.support.polling import eventually
from tests.support.roles import spawn


class System:
    """Workers on the given servers. Their output goes to `folder`/workers.log."""

    def __init__(self, settings, group, folder):
        self.settings, self.store = settings, Store(settings)
        self.log = folder / "workers.log"
        self.workers = []  # (role, process)
        self._group, self._lag = group, LagMeter(settings, self.store, timeout=10)

    def start(self, role, tampering=None):
        """`tampering` names a function of tampered.py to run in the worker first."""
        command = tampering and [sys.executable, "-m", "tests.chaos.tampered", tampering, role]
        process = spawn(self._group, role, self.settings, self.log, command)
        self.workers.append((role, process))
        return process

    def of(self, role):
        return [process for its_role, process in self.workers if its_role == role]

    def reap(self, process):
        """Wait for a worker that was told to end, and return its status."""
        self.workers = [worker for worker in self.workers if worker[1] is not process]
        return process.wait(60)

    def wait_until_working(self):
        """A fault that hit a process while it was still importing would prove little."""

        def working():
            self._require_workers()
            with suppress(Unavailable):
                beats = self.store.workers.read().values()
                beating = {beat["pid"] for beat in beats if "progress" not in beat}  # and not only waiting
                return all(process.pid in beating for _, process in self.workers)

        eventually(working, 180, f"the workers to start; see {self.log}", interval=0.05)

    def wait_until_applied(self):
        def applied():
            self._require_workers()
            with suppress(Unavailable, KafkaUnavailable):
                return self._lag.total() == 0

        eventually(applied, 180, f"ingest to catch up; see {self.log}", interval=0.05)

    def wait_until_ranked(self):
        def ranked():
            self._require_workers()
            return not any(self.store.queue.backlog().values())

        eventually(ranked, 180, f"the lists to be ranked; see {self.log}", interval=0.1)

    def close(self):
        with closing(self.store):
            stop(process for _, process in self.workers)

    def _require_workers(self):
        """Nothing restarts a worker here, so one that a fault elsewhere brings down fails the run."""
        for role, process in self.workers:
            if process.poll() is not None:
                raise RuntimeError(f"a {role} worker ended by itself:\n{self.log.read_text()[-4000:]}")
