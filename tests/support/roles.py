"""Roles for tests: in a thread of the test process, which is cheap, or as real processes."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from importlib import import_module

import psutil

from stream_rec.live.health.pulse import Pulse
from stream_rec.local.environment import environment
from stream_rec.local.supervisor import command_of
from stream_rec.roles.launch import ROLES


@contextmanager
def in_thread(role, settings):
    """Run a role for the length of the block. Gives its future; an error of the role is raised at the end."""
    stop = threading.Event()
    with closing(Pulse(role, settings)) as pulse, ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(import_module(ROLES[role]).run, settings, stop, pulse)
        try:
            yield outcome
        finally:
            stop.set()
            outcome.result(30)


def spawn(group, role, settings, log, command=None):
    """Start a role as its own process, with its output appended to the file `log`."""
    with open(log, "ab") as output:
        return group.spawn(
            command or command_of(role), env=environment(settings), stdout=output, stderr=subprocess.STDOUT
        )


def gone(processes):
    """Whether all these psutil processes have ended. An orphan may stay a zombie if nothing reaps it."""

    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(ended, processes))
