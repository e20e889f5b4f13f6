"""Following a page of the manual as its reader would: its files are saved, and its commands run as printed.

    with Page("docs/recipes/shop.md", tmp_path, process_group) as page:
        page.run(until="Buy again")  # everything above that heading
        httpx.get(f"{page.up.url}/v1/...")  # checks of your own
        page.run()  # the rest

| A block that opens with | Is |
|---|---|
| ```toml title="shop.toml" | Saved under that name, whatever its language. |
| ```console | Commands after `$ `, each with its whole standard output. `...` stands for any text. |
| ```sh | Commands whose output is not shown. |

A line of output that ends in `# may differ` is not compared, and JSON may be laid out in any way. Other
blocks are passed over. A command goes on past a backslash or inside quotes. Each runs in a new bash, in a
folder that has a copy of examples/, and must succeed. `stream-rec up` is left running on a free port, which
takes the place of 8720. With STREAM_REC_TEST_REPRINT=1 an answer that differs is written into the page.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import deque
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from stream_rec.local.environment import environment
from stream_rec.settings import Settings
from tests.support.examples import EXAMPLES
from tests.support.polling import eventually
from tests.support.up import Up

_PARTS = re.compile(r"^#+ (?P<heading>[^\n]+)|^```(?P<info>[^\n]*)\n(?P<body>.*?)^```$", re.M | re.S)
_TOOLS = ("bash", "curl", "jq", "redis-cli")


class Heading(NamedTuple):
    text: str


class File(NamedTuple):
    name: str
    text: str


class Command(NamedTuple):
    text: str
    answer: str | None  # None if the page does not show it


def steps_of(markdown):
    for part in _PARTS.finditer(markdown):
        if part["heading"]:
            yield Heading(part["heading"])
        elif title := re.search(r'title="([^"]+)"', part["info"]):
            yield File(title[1], part["body"])
        elif part["info"] == "console":
            for exchange in re.split(r"^\$ ", part["body"], flags=re.M)[1:]:
                yield Command(*_first_command(exchange))
        elif part["info"] == "sh":
            rest = part["body"]
            while rest.strip():
                command, rest = _first_command(rest.lstrip())
                yield Command(command, None)


def _first_command(text):
    """The command that `text` begins with, and the lines after it."""
    for end in re.finditer(r"(?<!\\)\n", text):
        try:
            shlex.split(text[: end.start()], comments=True)
        except ValueError:  # inside quotes
            continue
        return text[: end.start()], text[end.end() :]
    raise ValueError(f"This command does not end: {text}")


def _blurred(value, varying, inside=False):
    """A JSON value in which all that lies under the `varying` keys has only its shape left."""
    match value:
        case dict():
            return {key: _blurred(one, varying, inside or key in varying) for key, one in value.items()}
        case list():
            return [_blurred(one, varying, inside) for one in value]
        case bool():
            return bool if inside else (bool, value)  # or true would equal 1
        case int() | float() if inside:
            return float
    return type(value) if inside else value


def matches(printed, output, varying=()):
    """Whether `output` is what the page prints, apart from the amount of white space."""
    with suppress(json.JSONDecodeError):
        if _blurred(json.loads(printed), varying) == _blurred(json.loads(output), varying):
            return True
    printed = re.sub(r"(?m)^.*# may differ$", "...", printed)
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in printed.split("..."))
    return re.fullmatch(pattern, " ".join(output.split())) is not None


class Page:
    """`path` is from the repository's root. `up` is the running `Up`, once the page has started one.

    Commands that begin with one of `skipped` are not run. Those with one of `lagging` in them read what
    follows a change within seconds, and are run again until they give the printed answer. In JSON, the
    values of the `varying` keys need only have the printed shape. With `stderr`, an answer has the standard
    error too, as on a terminal. `settings` reach every command as variables.
    """

    def __init__(
        self,
        path,
        folder,
        group,
        skipped=("pip install",),
        lagging=("redis-cli",),
        varying=(),
        stderr=False,
        settings=None,
    ):
        if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"not installed: {', '.join(missing)}")
        self.path, self.folder, self.up = EXAMPLES.parent / path, folder, None
        self._group, self._skipped, self._lagging = group, skipped, lagging
        self._varying, self._stderr = varying, subprocess.STDOUT if stderr else subprocess.PIPE
        self._steps = deque(steps_of(self.path.read_text()))
        self._running = ExitStack()
        self._variables = environment(settings or Settings()) | {"PYTHONUNBUFFERED": "1"}
        self._variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        shutil.copytree(
            EXAMPLES, folder / "examples", ignore=shutil.ignore_patterns("node_modules", "target")
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._running.close()

    def run(self, until=None):
        """Go on to the heading `until`, or to the end."""
        assert until is None or Heading(until) in self._steps, f"no heading {until!r} is still to come"
        while self._steps and self._steps[0] != Heading(until):
            match self._steps.popleft():
                case File(name, text):
                    (self.folder / name).write_text(text)
                case Command(text, _) if text.startswith("stream-rec up"):
                    self._start(text)
                case Command(text, _) as command if not text.startswith(self._skipped):
                    self._check(command)

    def shell(self, text):
        """The output of a command, which is run as the page's are."""
        if self.up:
            text = re.sub(r"(localhost|127\.0\.0\.1):8720", self.up.url.removeprefix("http://"), text)
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", text],
            cwd=self.folder,
            env=self._variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            text=True,
            timeout=280,
        )
        assert done.returncode == 0, f"$ {text}\n{done.stdout}{done.stderr or ''}"
        return done.stdout

    def _start(self, text):
        self._running.close()
        settings = Settings(data_dir=self.folder / ".stream-rec")
        settings.data_dir.mkdir(exist_ok=True)
        command = [*shlex.split(text.rstrip(" &"), comments=True), "--port", "0"]
        up = Up(self._group, settings, command, cwd=self.folder, env=self._variables)
        self.up = self._running.enter_context(up)

    def _check(self, command):
        output = ""

        def as_printed():
            nonlocal output
            output = self.shell(command.text)
            return command.answer is None or matches(command.answer, output, self._varying)

        patience = 30 if any(word in command.text for word in self._lagging) else 0
        try:
            eventually(as_printed, patience, interval=0.2)
        except AssertionError as error:
            if error.__cause__:
                raise error.__cause__ from None
            if not os.environ.get("STREAM_REC_TEST_REPRINT"):
                pytest.fail(f"$ {command.text}\nThe page prints:\n{command.answer}It gave:\n{output}")
            self._reprint(command, output)

    def _reprint(self, command, output):
        lines = "".join(f"{line.rstrip()}\n" for line in output.splitlines())
        old = re.escape(f"$ {command.text}\n{command.answer}") + r"(?=\$ |```)"
        new = f"$ {command.text}\n{lines}"
        self.path.write_text(re.sub(old, lambda _: new, self.path.read_text(), count=1))
