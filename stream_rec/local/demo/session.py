"""The demo: the whole system in a scratch folder, with something to feed it."""

import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from stream_rec.errors import StreamRecError
from stream_rec.kafka.publisher import Publisher
from stream_rec.local.demo.api import Api
from stream_rec.local.demo.traffic import STEP_SECONDS, Traffic
from stream_rec.local.stack import Interrupted, Stack
from stream_rec.local.valkey import LOOPBACK
from stream_rec.settings import Settings
from stream_rec.settings.kafka import KafkaSettings
from stream_rec.settings.storage import RedisSettings
from stream_rec.store import Store

_PATIENCE_SECONDS = 60
_RETRY_SECONDS = 2
_LOG_LINES = 15


@dataclass(frozen=True)
class Demo:
    url: str
    settings: Settings
    api: Api


@contextmanager
def running(
    settings: Settings, traffic: Traffic, port: int | None, say: Callable[[str], None], stop: threading.Event
) -> Iterator[Demo]:
    """Start the stack and load the traffic's history. Nothing is left behind afterwards.

    It always uses embedded servers on loopback, so made-up events cannot reach a system that is in use.
    """
    with tempfile.TemporaryDirectory(prefix="stream-rec-demo-") as folder:
        port = _usual_or_any(settings.http.port) if port is None else port
        scratch = {
            "kafka": None,
            "redis": None,
            "kafka_options": KafkaSettings(),
            "redis_options": RedisSettings(),
            "data_dir": Path(folder),
            "http": settings.http.model_copy(update={"host": LOOPBACK, "port": port}),
            "monitoring": settings.monitoring.model_copy(
                update={"label": traffic.label, "probe_host": LOOPBACK, "probe_ports": {}, "workers": {}}
            ),
        }
        log = Path(folder, "workers.log")
        with (
            _quoting(log),
            Stack(traffic.adapt(settings).model_copy(update=scratch), log, say, stop) as stack,
            closing(Store(stack.settings)) as store,
        ):
            traffic.begin(stack.settings, Publisher(stack.settings, store, _PATIENCE_SECONDS))
            yield Demo(stack.url, stack.settings, Api(stack.url, stack.settings))


@contextmanager
def flowing(traffic: Traffic, api: Api, say: Callable[[str], None]) -> Iterator[None]:
    """Send the traffic from a thread. It outlasts a worker that is stopped to see what happens."""
    done = threading.Event()

    def flow() -> None:
        pause = 0.0
        while not done.wait(pause):
            began = time.monotonic()
            try:
                if not traffic.step(api):
                    return say("The replay is over. The lists and the console stay up.")
                pause = max(began + STEP_SECONDS - time.monotonic(), 0)
            except StreamRecError as error:
                if not done.is_set():
                    say(f"Trying again: {error}")
                pause = _RETRY_SECONDS

    thread = threading.Thread(target=flow, name="traffic", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(_RETRY_SECONDS)


@contextmanager
def _quoting(log: Path) -> Iterator[None]:
    """The log goes with the scratch folder, so an error takes its end along."""
    try:
        yield
    except StreamRecError as error:
        lines = log.read_text(errors="replace").splitlines()[-_LOG_LINES:] if log.exists() else []
        if isinstance(error, Interrupted) or not lines:
            raise
        raise StreamRecError("\n".join([str(error), "The workers' log ends:", *lines])) from None


def _usual_or_any(port: int) -> int:
    """An `up` may be running beside the demo."""
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return 0
    return port
