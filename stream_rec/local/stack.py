"""The whole system on one machine, as `up` and `demo` run it."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

from stream_rec.errors import StreamRecError
from stream_rec.finding import ENDPOINTS
from stream_rec.kafka.specs import topic_specs
from stream_rec.kafka.topics import Admin
from stream_rec.local import data_dir, warmup
from stream_rec.local.broker_process import BrokerProcess
from stream_rec.local.processes import ProcessGroup
from stream_rec.local.server_folder import LOOPBACK
from stream_rec.local.supervisor import Supervisor
from stream_rec.local.valkey import Valkey
from stream_rec.roles.launch import ROLES
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable, server
from stream_rec.store.connection import CannotWrite

log = logging.getLogger(__name__)

_SERVING_ROLES = ("ingest", "rank", "serve")
_LATE_ROLES_SECONDS = 30


class Interrupted(StreamRecError):
    """`stop` was set before the stack was ready."""


class Stack:
    """Entering starts every role, and a broker and a Valkey unless addresses are set, and returns when
    events flow to lists. A thread then restarts whatever dies. Leaving stops it all.

    Inside, `settings` has the addresses in use and `url` that of the HTTP API. The workers' output goes
    to the file `log`, or else to this process's. `say` is told of slow steps. `stop` cuts the start short.
    """

    def __init__(
        self,
        settings: Settings,
        log: Path | None = None,
        say: Callable[[str], None] = log.info,
        stop: threading.Event | None = None,
    ) -> None:
        self.settings = settings
        self.url = ""
        self._log, self._say, self._stop = log, say, stop or threading.Event()
        self._servers: dict[str, Valkey | BrokerProcess] = {}  # the embedded ones, by their name in the log
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            try:
                self._start(cleanup)
            except OSError as error:  # such as a full disk
                raise StreamRecError(f"Cannot start in {self.settings.data_dir}: {error}") from None
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_error: object) -> None:
        with self._cleanup:
            self._require_disk()

    def wait_for_every_role(self) -> None:
        """Return once the trainer and the monitor work too, or `stop` is set.

        It gives up on them after a while: lists are served without them, and the log has the cause.
        """
        deadline = time.monotonic() + _LATE_ROLES_SECONDS
        while not self._supervisor.all_working() and time.monotonic() < deadline:
            if self._stop.wait(0.05):
                return

    def _require_disk(self) -> None:
        """An embedded Valkey that cannot write loses its last writes when it stops."""
        if "Valkey" in self._servers:
            with suppress(Unavailable):
                try:
                    server.require_writable(self._store.connection)
                except CannotWrite as error:
                    raise StreamRecError(
                        f"{error}. Make room for {self.settings.data_dir} and start again: "
                        "the records that it could not keep are then applied again."
                    ) from None

    def _start(self, cleanup: ExitStack) -> None:
        cleanup.enter_context(data_dir.claimed(self.settings.data_dir))
        self._choose_port()
        group = cleanup.enter_context(closing(ProcessGroup()))
        output = cleanup.enter_context(self._log.open("ab")) if self._log else None
        if self.settings.redis is None:
            self._servers["Valkey"] = valkey = Valkey(self.settings.data_dir / "valkey", group)
            cleanup.callback(valkey.stop)
            self._set(redis=valkey.url)
        self._store = store = cleanup.enter_context(closing(Store(self.settings))).open()
        if self.settings.kafka is None:
            broker = BrokerProcess(self.settings.data_dir / "broker", group, self.settings, output)
            cleanup.callback(broker.stop)
            self._servers["The broker"], self.settings = broker, broker.settings
        else:
            Admin(self.settings).ensure(topic_specs(self.settings))

        if not warmup.is_done():
            self._say("First run: compiling the numeric code. This takes up to a minute, once.")
            compiling = group.spawn(warmup.command(), stdout=output, stderr=output)
            self._wait_until(lambda: compiling.poll() is not None)

        self._supervisor = supervisor = Supervisor(self.settings, store, group, output)
        cleanup.callback(supervisor.stop)
        supervisor.start(_SERVING_ROLES)
        self._wait_until(supervisor.ready)
        supervisor.start(role for role in ROLES if role not in _SERVING_ROLES)  # no list waits for these
        data_dir.write_endpoints(self.settings, self.url)
        watcher = threading.Thread(target=self._watch, args=(supervisor, group), name="supervisor")
        watcher.start()
        cleanup.callback(watcher.join)
        cleanup.callback(self._closing.set)

    def _watch(self, supervisor: Supervisor, group: ProcessGroup) -> None:
        while not self._closing.wait(0.5):
            try:
                group.keep_guard()
                for name, embedded in self._servers.items():
                    if (status := embedded.process.poll()) is not None:
                        log.warning("%s ended with status %d. Restarting it.", name, status)
                        embedded.start()
                supervisor.check()
            except (StreamRecError, OSError) as error:
                log.error("%s", error)
                self._closing.wait(5)

    def _choose_port(self) -> None:
        """Settle on the HTTP port first, so that a taken one is reported before anything starts."""
        http = self.settings.http
        family = socket.AF_INET6 if ":" in http.host else socket.AF_INET
        try:
            with socket.create_server((http.host, http.port), family=family) as probe:
                port = probe.getsockname()[1]
        except OSError as error:
            raise StreamRecError(
                f"Cannot listen on {http.host} port {http.port}: {error.strerror}. Try another --port."
            ) from None
        ready_file = self.settings.data_dir.resolve() / ENDPOINTS
        self._set(http=http.model_copy(update={"port": port, "ready_file": ready_file}))
        host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(http.host, http.host)
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def _set(self, **fields: Any) -> None:
        self.settings = self.settings.model_copy(update=fields)

    def _wait_until(self, done: Callable[[], bool]) -> None:
        while not done():
            self._require_disk()
            if self._stop.wait(0.05):
                raise Interrupted("Stopped before it was ready.")
