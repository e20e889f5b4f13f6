"""The folder of an embedded server: one server at a time, on the same port as the last."""

import logging
import socket
from pathlib import Path
from typing import IO

from stream_rec.errors import StreamRecError
from stream_rec.local.file_lock import lock

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"


def exclusive(folder: Path, server: str) -> IO[str]:
    """Wait for an earlier server to end. The folder is held while any process has the returned file open."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = (folder / "lock").open("a")
    if not lock(file, 10):
        file.close()
        raise StreamRecError(f"{server} is still running in {folder}. Stop it first.")
    return file


def listen_as_before(folder: Path) -> socket.socket:
    """Listen on the loopback port named in the folder's `port` file or, failing that, on a new one."""
    file = folder / "port"
    last = file.read_text().strip() if file.exists() else ""
    if last.isdecimal():
        try:
            return socket.create_server((LOOPBACK, int(last)), backlog=1024)
        except (OSError, OverflowError) as error:
            log.warning("Cannot listen on port %s, named in %s, so another is taken: %s", last, file, error)
    listener = socket.create_server((LOOPBACK, 0), backlog=1024)
    file.write_text(str(listener.getsockname()[1]))
    return listener
