"""`pip install ./client`, in an environment that has nothing else."""

import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

from tests.support.inline import Inline, taste_groups

ROOT = Path(__file__).parents[1]
LOOKUP = """
import asyncio, sys
from stream_rec import AsyncClient, Client
found = Client(*sys.argv[1:]).recommend("a0")
assert found == asyncio.run(AsyncClient(*sys.argv[1:]).recommend("a0"))
print(*found)
"""
WHERE = "import stream_rec.client as client; print(client.__file__)"


class Environment:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder, self.python = folder, folder / "bin/python"
        [self.packages] = folder.glob("lib/*/site-packages")

    def pip(self, *arguments):
        pip = [sys.executable, "-m", "pip", "--python", self.python, "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, *arguments], check=True)

    def run(self, program, *arguments, options=()):
        command = [self.python, "-I", *options, "-c", program, *arguments]
        return subprocess.check_output(command, text=True, cwd=self.folder).strip()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("app"))
    environment.pip("install", "--constraint", ROOT / "constraints.txt", ROOT / "client")
    return environment


@pytest.fixture
def app(installed, tmp_path):
    """A copy that the test may change."""
    environment = Environment(tmp_path)
    shutil.copytree(installed.packages, environment.packages, dirs_exist_ok=True)
    return environment


def test_it_is_small_and_asks_for_nothing_that_the_product_does_not(installed):
    assert sum(path.stat().st_size for path in installed.packages.rglob("*")) < 30e6
    ours, all_of_them = (
        set(tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"])
        for folder in (ROOT / "client", ROOT)
    )
    assert ours < all_of_them
    assert not [name for name in ours if "==" in name or "kafka" in name]


def test_it_reads_a_list_also_from_a_plain_folder(installed, settings):
    system = Inline(settings)
    system.send(taste_groups())
    system.rank()
    expected = " ".join(system.cached("user:a0").items[:10])
    assert installed.run(LOOKUP, settings.redis, settings.namespace) == expected
    # As after `pip install --target`, for a serverless function.
    on_the_path = f"import sys; sys.path.append({str(installed.packages)!r})\n{LOOKUP}"
    assert installed.run(on_the_path, settings.redis, settings.namespace, options=["-S"]) == expected


def test_the_whole_product_can_be_installed_beside_it_and_removed_again(app):
    alone = app.run(WHERE)
    app.pip("install", "--no-deps", "--no-compile", ROOT)
    assert Path(app.run(WHERE)).is_relative_to(app.packages / "stream_rec")
    client, product = (
        {line.partition(",")[0] for line in next(app.packages.glob(record)).read_text().splitlines()}
        for record in ("stream_rec_client-*/RECORD", "stream_rec-*/RECORD")
    )
    assert client.isdisjoint(product)
    app.pip("uninstall", "--yes", "stream-rec")
    (app.packages / "stream_rec/__pycache__").mkdir(parents=True)  # where compiled kernels stay behind
    assert app.run(WHERE) == alone


def test_it_does_not_hide_an_editable_install(app):
    (app.packages / "the_product.pth").write_text(str(ROOT))
    assert Path(app.run(WHERE)).is_relative_to(ROOT / "stream_rec")
