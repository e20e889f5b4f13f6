"""The cache of compiled code, tried in new processes on a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import stream_rec

KERNEL = """
from stream_rec.compiled import kernel
from stream_rec.constant import VALUE

@kernel
def answer():
    return VALUE
"""
REPORT = """
from stream_rec.compiled import cache_folder
from stream_rec.user import answer
print(answer(), sum(answer.stats.cache_hits.values()), cache_folder())
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "install" / "stream_rec"
    folder.mkdir(parents=True)
    shutil.copy(Path(stream_rec.__file__).with_name("compiled.py"), folder)
    (folder / "__init__.py").touch()
    (folder / "constant.py").write_text("VALUE = 1")
    (folder / "user.py").write_text(KERNEL)
    return folder


def run(package, **variables):
    """The kernel's value, whether it came from the cache, and the cache's folder."""
    output = subprocess.check_output(
        [sys.executable, "-B", "-c", REPORT], cwd=package.parent, env=variables, text=True
    )
    value, hits, folder = output.split()
    return int(value), hits == "1", folder


def unwritable(package):
    """Files stand where the folders would go, since root could write in any folder."""
    (package / "__pycache__").touch()
    (package.parent / "home").touch()
    return {"HOME": str(package.parent / "home"), "TMPDIR": str(package.parent)}


def test_a_changed_constant_in_another_file_is_seen(package):
    assert [run(package)[:2] for _ in range(2)] == [(1, False), (1, True)]
    (package / "constant.py").write_text("VALUE = 2")
    assert run(package)[:2] == (2, False)


def test_a_read_only_install_and_home_cache_in_a_private_temporary_folder(package):
    variables = unwritable(package)
    assert run(package, **variables)[:2] == (1, False)
    value, cached, folder = run(package, **variables)
    assert (value, cached, Path(folder).parent.name) == (1, True, f"stream-rec-{os.getuid()}")


def test_a_temporary_folder_that_others_can_write_is_not_used(package):
    shared = package.parent / f"stream-rec-{os.getuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    assert run(package, **unwritable(package)) == (1, False, "None")
