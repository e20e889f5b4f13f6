"""The embedded broker as `up` runs it: the mock cluster behind its front, in a process of their own."""

import subprocess
import sys
from pathlib import Path
from typing import IO

from stream_rec.errors import StreamRecError
from stream_rec.local.environment import environment
from stream_rec.local.processes import ProcessGroup, stop
from stream_rec.local.server_folder import LOOPBACK, exclusive, listen_as_before
from stream_rec.settings import Settings


class BrokerProcess:
    """A broker with the topics of `settings`, whose spool lives in `folder`. Its log goes to `output`.

    The port is held from creation to `stop`, so clients that come while the process restarts just wait.
    `settings` afterwards names this broker.
    """

    def __init__(
        self, folder: Path, group: ProcessGroup, settings: Settings, output: IO[bytes] | None = None
    ) -> None:
        self._folder, self._group, self._output = folder.resolve(), group, output
        self._lock = exclusive(folder, "An embedded broker")
        self._listener = listen_as_before(folder)
        address = f"{LOOPBACK}:{self._listener.getsockname()[1]}"
        self.settings = settings.model_copy(update={"kafka": address, "embedded_broker": True})
        self.process: subprocess.Popen[bytes]
        self.start()

    def start(self) -> None:
        """Start the process, and return once it has played its spool."""
        listener = self._listener.fileno()
        self.process = self._group.spawn(
            [sys.executable, "-P", "-m", "stream_rec.local.front", str(listener), str(self._folder)],
            env=environment(self.settings),
            stdout=subprocess.PIPE,
            stderr=self._output,
            pass_fds=[listener, self._lock.fileno()],
        )
        assert self.process.stdout
        with self.process.stdout as said:
            if not said.readline():
                raise StreamRecError(
                    f"The embedded broker ended with status {self.process.wait()} while starting."
                )

    def stop(self) -> None:
        stop([self.process])
        self._listener.close()
        self._lock.close()
