"""Run one role in this process."""

import gc
import signal
import threading
from contextlib import closing
from importlib import import_module

from stream_rec.settings import Settings
from stream_rec.threads import abandoning_threads

# Each module has `run(settings, stop, pulse)`, and is imported only by the process that plays it.
ROLES = {
    "ingest": "stream_rec.roles.ingest.worker",
    "rank": "stream_rec.roles.rank.worker",
    "train": "stream_rec.roles.train.worker",
    "monitor": "stream_rec.roles.monitor.worker",
    "serve": "stream_rec.roles.serve.worker",
}


def stop_on_signals() -> threading.Event:
    """An event that Ctrl-C, SIGTERM and a closed terminal set. Call from the main thread."""
    stop = threading.Event()

    def handle(_number: int, _frame: object) -> None:
        # From another thread, because the code that was interrupted may hold the event's own lock.
        threading.Thread(target=stop.set).start()

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, handle)
    return stop


@abandoning_threads()
def run_role(role: str, settings: Settings) -> None:
    """Play a role until a signal ends it."""
    stop = stop_on_signals()
    gc.disable()  # imports make many objects and no garbage; collecting them slows the start and every pause
    from stream_rec.live.health import logs, probes
    from stream_rec.live.health.pulse import Pulse

    logs.configure(settings)
    pulse = Pulse(role, settings)
    if role != "serve":  # it answers probes on its own port
        probes.start(role, settings, pulse)
    run = import_module(ROLES[role]).run
    gc.freeze()
    gc.enable()
    with closing(pulse):
        run(settings, stop, pulse)
