"""From the paths that a user gives to the files in them: folders, archives and compression are opened."""

import bz2
import gzip
import lzma
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any
from urllib.parse import unquote

from backports import zstd

from stream_rec.errors import StreamRecError

Paths = Path | str | Sequence[Path | str]

MAX_UNPACKED_BYTES = 2**32  # of what must be copied out of an archive or a compression before it is read
MAX_WORKBOOK_BYTES = 2**30

_COMPRESSIONS: dict[str, tuple[tuple[bytes, ...], Callable[..., Any]]] = {
    "gzip": ((b"\x1f\x8b",), gzip.open),
    "bzip2": (tuple(b"BZh%d1AY" % level for level in range(1, 10)), bz2.open),
    "xz": ((b"\xfd7zXZ\0",), lzma.open),
    "zstd": ((b"\x28\xb5\x2f\xfd",), zstd.open),
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError)
_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}


@dataclass(frozen=True)
class Input:
    """One table's bytes, which can be read any number of times. `path` is set if they are a file as it is."""

    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    path: Path | None = None
    packing: str = "file's"
    is_workbook: bool = False
    constants: dict[str, str] = field(default_factory=dict)  # from folders such as `day=2024-01-31`

    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(512)

    @contextmanager
    def naming(self) -> Iterator[None]:
        """Turn a failure to read it into a StreamRecError, and put its name before any."""
        try:
            yield
        except StreamRecError as error:
            raise StreamRecError(f"{self.name}: {error}") from error
        except (OSError, *_DAMAGE) as error:
            cause = getattr(error, "strerror", None)
            problem = f"the {self.packing} data is damaged or cut short ({error})"
            raise StreamRecError(
                f"{self.name}: {f'cannot be read: {cause}' if cause else problem}."
            ) from error

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """As a file, for the formats that are not read from start to end."""
        if self.path:
            yield self.path
            return
        with self.open() as stream, tempfile.NamedTemporaryFile() as copy:
            while block := stream.read(2**20):
                copy.write(block)
                if copy.tell() > MAX_UNPACKED_BYTES:
                    raise StreamRecError(
                        f"it unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB. Unpack it first."
                    )
            copy.flush()
            yield Path(copy.name)


@contextmanager
def opened(paths: Paths) -> Iterator[list[Input]]:
    """The inputs in the order given, and those of a folder or an archive by name. `-` is standard input."""
    with ExitStack() as stack:
        inputs: list[Input] = []
        for path in map(Path, [paths] if isinstance(paths, Path | str) else paths):
            for one in _files(path, stack):
                with one.naming():
                    one = _decompressed(one)
                with one.naming():
                    inputs += _members(one, stack)
        yield inputs


def _files(path: Path, stack: ExitStack) -> list[Input]:
    if path.is_dir():
        found = sorted(p for p in path.rglob("*") if p.is_file() and _is_data(p.relative_to(path)))
        if not found:
            raise StreamRecError(f"{path}: the folder has no files.")
        return [_file(str(file), file, file.relative_to(path).parent.parts) for file in found]
    if path.is_file() and str(path) != "-":
        return [_file(str(path), path)]
    # A pipe can be read only once.
    copy = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    one = _file("standard input" if str(path) == "-" else str(path), Path(copy.name))
    with one.naming():
        shutil.copyfileobj(
            sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb")), copy
        )
        copy.flush()
    return [one]


def _file(name: str, path: Path, folders: Sequence[str] = ()) -> Input:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return Input(name, lambda: path.open("rb"), path, constants={key: unquote(text) for key, text in pairs})


def _is_data(path: PurePath) -> bool:
    """Spark, macOS and others leave their own files beside the data, under names that begin with . or _."""
    return not any(part.startswith((".", "_")) and "=" not in part for part in path.parts)


def _decompressed(one: Input) -> Input:
    head = one.head()
    for name, (signs, library_open) in _COMPRESSIONS.items():
        if head.startswith(signs):
            return replace(one, open=partial(_through, library_open, one), path=None, packing=name)
    return one


@contextmanager
def _through(library_open: Callable[..., Any], packed: Input) -> Iterator[IO[bytes]]:
    with packed.open() as stream, library_open(stream) as unpacked:
        yield unpacked


def _members(one: Input, stack: ExitStack) -> list[Input]:
    """The files of an archive, or else the input itself."""
    head = one.head()
    members: dict[str, Callable[[], Any]]
    if head.startswith(_ZIP):
        archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(one.on_disk())))
        if _WORKBOOK_PARTS & set(archive.namelist()):
            if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise StreamRecError("the workbook unpacks to over 1 GiB. Save the table as CSV.")
            return [replace(one, is_workbook=True)]
        if any(part.flag_bits & 1 or part.compress_type not in _ZIP_METHODS for part in archive.infolist()):
            raise StreamRecError("the archive has a password or an unusual compression. Unpack it first.")
        members = {m.filename: partial(archive.open, m) for m in archive.infolist() if not m.is_dir()}
    elif head[257:262] == b"ustar" and b"\0" in head:
        tar = stack.enter_context(tarfile.open(fileobj=stack.enter_context(one.open()), mode="r:"))  # noqa: SIM115
        members = {m.name: partial(tar.extractfile, m) for m in tar if m.isfile()}
    else:
        return [replace(one, is_workbook=head.startswith(_OLD_WORKBOOK))]
    names = sorted(name for name in members if _is_data(PurePath(name)))
    if not names:
        raise StreamRecError("the archive has no files.")
    return [_decompressed(Input(f"{one.name}: {name}", members[name], packing="archive's")) for name in names]
