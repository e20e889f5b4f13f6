"""A running `stream-rec up`, driven as a user would."""

import json
import os
import subprocess
import sys

import psutil

from stream_rec.local.environment import environment
from stream_rec.local.processes import stop
from stream_rec.settings import Settings
from tests.support.polling import eventually

STREAM_REC = [sys.executable, "-m", "stream_rec"]


class Up:
    """Ready once entered. `url` is the HTTP address, `settings` has the others, and `log` all the output.

    `command` starts it, and `options` go to `subprocess.Popen`.
    """

    def __init__(self, group, settings, command=(*STREAM_REC, "up", "--port", "0"), **options):
        self.data_dir = settings.data_dir
        self.log = self.data_dir / "test.log"
        self._group, self._asked = group, settings
        self._command, self._options = command, {"env": environment(settings)} | options

    def __enter__(self):
        endpoints = self.data_dir / "endpoints.json"
        previous = endpoints.exists() and endpoints.read_text()
        with self.log.open("ab") as log:
            self.process = self._group.spawn(self._command, stdout=log, stderr=log, **self._options)

        def written():
            if self.process.poll() is not None:
                raise RuntimeError(f"`up` ended while starting:\n{self.log.read_text()}")
            try:
                return (text := endpoints.read_text()) != previous and text
            except FileNotFoundError:
                return False

        self.endpoints = json.loads(eventually(written, 280, "`up` to be ready"))
        self.url = self.endpoints["http"]
        found = {name: self.endpoints[name] for name in ("kafka", "redis")}
        found["embedded_broker"] = self.endpoints["settings"].get("embedded_broker", False)
        self.settings: Settings = self._asked.model_copy(update=found)
        return self

    def __exit__(self, *error):
        stop([self.process], grace_seconds=30)

    def cli(self, *arguments, check=True, **options):
        """Run a command against this `up`. Returns the CompletedProcess, with text output."""
        done = subprocess.run(
            [*STREAM_REC, *map(str, arguments)],
            env=environment(self._asked),
            capture_output=True,
            text=True,
            timeout=280,
            **options,
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def child(self, word):
        """The living child with this in its command line, such as a role or `valkey-server`, or None."""
        for child in self.children():
            try:
                command = child.cmdline()
            except psutil.NoSuchProcess:
                continue
            if command and (os.path.basename(command[-1]) == word or command[0].split(" ")[0].endswith(word)):
                return child
        return None
