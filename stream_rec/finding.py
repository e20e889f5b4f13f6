"""Where settings come from: a file, the environment, and the `up` that runs in the data folder.

It is apart from `settings`, whose imports would double the time of `stream-rec recommend`.
"""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from stream_rec.errors import StreamRecError

PREFIX = "STREAM_REC_"
DEFAULT_DATA_DIR = ".stream-rec"
ENDPOINTS = "endpoints.json"
_DECIDING = ("data_dir", "redis", "namespace", "api_key", "read_key")  # which server is asked, and how


class Found(NamedTuple):
    """Settings as they were written, not yet validated."""

    given: dict[str, Any]  # all of the file, and of the environment at least what decides the server
    running: dict[str, Any]  # those of `up`, secrets aside. Empty if none runs, or it is another system
    server: str | None  # the URL of its HTTP server, if that serves the namespace that is meant


def find(file: dict[str, Any], data_dir: Path | None, variables: dict[str, Any] | None = None) -> Found:
    """`data_dir` wins over the environment, and that over `file`. `variables` is the environment, parsed."""
    if variables is None:
        environment = {name.upper(): value for name, value in os.environ.items()}
        variables = {name: value for name in _DECIDING if (value := environment.get(PREFIX + name.upper()))}
    given = overlay(file, variables) | ({"data_dir": data_dir} if data_dir else {})
    try:
        up = json.loads(Path(str(given.get("data_dir", DEFAULT_DATA_DIR)), ENDPOINTS).read_text())
    except (OSError, ValueError):  # a crash of the machine can leave the file empty
        return Found(given, {}, None)
    # Someone who names another Redis means another system, whatever runs in this folder.
    if given.get("redis", up["redis"]) != up["redis"]:
        return Found(given, {}, None)
    running = up.get("settings", {}) | {"kafka": up["kafka"], "redis": up["redis"]}
    serves = "namespace" not in given or given["namespace"] == running.get("namespace")
    return Found(given, running, up.get("http") if serves else None)


def read_file(config: Path | None) -> dict[str, Any]:
    if config is None:
        return {}
    import tomllib

    try:
        return tomllib.loads(config.read_text("utf-8-sig"))
    except (OSError, UnicodeError, RecursionError, tomllib.TOMLDecodeError) as error:
        raise StreamRecError(f"Cannot read the settings file {config}: {error}") from None


def overlay(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    """`base` with the values of `top`, table by table."""
    merged = dict(base)
    for name, value in top.items():
        below = merged.get(name)
        merged[name] = overlay(below, value) if isinstance(below, dict) and isinstance(value, dict) else value
    return merged
