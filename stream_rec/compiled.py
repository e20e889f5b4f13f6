"""The decorator of compiled kernels, and the folder where their machine code is kept.

numba builds the constants and callees of a kernel into it, but its cache watches only the kernel's own
file. So the folder is named after all of the package's sources, and any change starts a new one.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent
_KEPT_FOLDERS = 4  # several installs may share one parent


def kernel(function: Callable[..., Any] | None = None, allocates: bool = True, **options: Any) -> Any:
    """Use as `@kernel`, or with the options of `numba.njit` as `@kernel(fastmath=True)`.

    With `allocates=False`, neither the kernel nor those that it calls may make or return an array. numba
    then counts no references, which otherwise costs two atomic operations for each array passed or sliced.
    """
    import numba

    if function is None:
        return partial(kernel, allocates=allocates, **options)
    if not allocates:
        options["_nrt"] = False
    config: Any = numba.config
    folder, usual = cache_folder(), config.CACHE_DIR
    config.CACHE_DIR = str(folder or "")  # read once, by the next call
    try:
        return numba.njit(function, cache=folder is not None, **options)
    finally:
        config.CACHE_DIR = usual


def bare(named: tuple) -> Any:
    """A named tuple as a plain one, for a kernel that unpacks it by position.

    numba reads every field's name at every call, which can take longer than a small kernel runs.
    """
    return tuple(named)


@cache
def cache_folder() -> Path | None:
    """The folder for these sources in the first place that can be written, or None if there is no place."""
    name = f"kernels-{_fingerprint()}"
    for parent in _places():
        with suppress(OSError):
            folder = parent / name
            if not folder.exists():
                folder.mkdir(parents=True, exist_ok=True)
                _drop_old_folders(parent)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


def _fingerprint() -> str:
    # Code that was compiled without the bounds check must not stand in for code with it.
    digest = hashlib.sha256(f"{version('numba')} {os.environ.get('NUMBA_BOUNDSCHECK')}".encode())
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _places() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "stream-rec")
    yield _PACKAGE / "__pycache__"
    with suppress(RuntimeError):  # a user with no home folder
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stream-rec")
    with suppress(OSError):
        # What is cached gets run, so a folder that someone else made or can write to will not do.
        own = Path(tempfile.gettempdir(), f"stream-rec-{os.getuid()}")
        own.mkdir(mode=0o700, exist_ok=True)
        if (facts := own.lstat()).st_uid == os.getuid() and not facts.st_mode & 0o077:
            yield own


def _drop_old_folders(parent: Path) -> None:
    for folder in sorted(parent.glob("kernels-*"), key=os.path.getmtime)[:-_KEPT_FOLDERS]:
        shutil.rmtree(folder, ignore_errors=True)
