"""The `stream-rec` command, run in the test's own process."""

import io
import json
import os
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import pytest

from stream_rec.cli import main
from stream_rec.local.environment import environment
from stream_rec.settings.shared import with_shared


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        return json.loads(self.out)


def command(settings, *arguments):
    """Run it with the addresses of `settings` in its environment, and none of their shared settings."""
    out, err = io.StringIO(), io.StringIO()
    variables = patch.dict(os.environ, environment(with_shared(settings, {})), clear=True)
    with variables, redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return Ran(ended.value.code, out.getvalue(), err.getvalue())
