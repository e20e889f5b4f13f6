"""Mend an append-only file that Valkey refuses, as after a power cut."""

import logging
import shutil
import subprocess
import time
from pathlib import Path

from stream_rec.errors import StreamRecError

log = logging.getLogger(__name__)

DAMAGED = "reading the append only file"  # in the server's log


def mend(folder: Path, binary: str) -> bool:
    """Cut the newest file back to its last whole command, and keep a copy. False if that is not the cure."""
    files = folder / "appendonlydir"
    manifest = files / "appendonly.aof.manifest"
    if not manifest.exists():
        return False
    newest = files / manifest.read_text().splitlines()[-1].split()[1]  # file <name> seq <number> type i
    copy = folder / f"{newest.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}"
    try:
        shutil.copyfile(newest, copy)
    except OSError as error:
        copy.unlink(missing_ok=True)
        raise StreamRecError(f"{newest} is damaged, and cannot be copied for mending: {error}") from None
    # The server is also the repair tool, when it is called by that name. It asks before it cuts.
    tool = ["valkey-check-aof", "--fix", str(newest)]
    subprocess.run(tool, executable=binary, input=b"y\n", capture_output=True)
    if not (cut := copy.stat().st_size - newest.stat().st_size):
        copy.unlink()
        return False
    log.warning(
        "%s was damaged, so its last %s bytes are left out. A copy is in %s.", newest, f"{cut:,}", copy
    )
    return True
