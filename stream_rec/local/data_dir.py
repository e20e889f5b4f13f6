"""The folder of an `up`: who may use it, and how commands find the servers."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from stream_rec.errors import StreamRecError
from stream_rec.finding import ENDPOINTS
from stream_rec.local.file_lock import lock
from stream_rec.settings import Settings


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the folder against any other `up`. The kernel lets go of it however this process ends."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        holder = (folder / "lock").open("a+")
    except OSError as error:
        raise StreamRecError(f"Cannot use {folder} as the data folder: {error.strerror}") from None
    with holder:
        if not lock(holder, 0):
            holder.seek(0)
            raise StreamRecError(
                f"Another `stream-rec up` (process {holder.read()}) is using {folder}. "
                "Stop it, or choose another --data-dir."
            )
        holder.truncate(0)
        holder.write(str(os.getpid()))
        holder.flush()
        (folder / ENDPOINTS).unlink(missing_ok=True)  # left by an `up` that was killed
        try:
            yield
        finally:
            (folder / ENDPOINTS).unlink(missing_ok=True)


def write_endpoints(settings: Settings, http: str) -> None:
    """The file appears whole. Only its owner can read it, since a Redis URL may hold a password."""
    # A further worker must start with the settings of these, but must not take over their ports.
    shared = settings.model_dump(
        exclude_defaults=True, exclude={"kafka", "redis", "data_dir", "http", "monitoring"}
    )
    shared = _without_secrets(shared) | {"namespace": settings.namespace}
    endpoints = {"kafka": settings.kafka, "redis": settings.redis, "http": http, "settings": shared}
    draft = settings.data_dir / f"{ENDPOINTS}.new"
    draft.touch(mode=0o600)
    draft.write_text(json.dumps(endpoints, indent=2, default=str) + "\n")
    draft.replace(settings.data_dir / ENDPOINTS)


def _without_secrets(values: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in values.items() if not isinstance(value, SecretStr)}
    return {
        name: _without_secrets(value) if isinstance(value, dict) else value for name, value in kept.items()
    }
