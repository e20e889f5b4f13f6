"""The files in examples/, run as the docs say."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.polling import eventually
from tests.support.world import share_of

EXAMPLES = Path(__file__).parents[3] / "examples"


def with_node_packages(folder):
    if not (shutil.which("node") and shutil.which("npm")):
        pytest.skip("Node.js and npm are not installed")
    shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
    options = [
        "--prefer-offline",
        "--ignore-scripts",
        "--no-audit",
        "--fetch-retries=0",
        "--fetch-timeout=20000",
    ]
    installing = subprocess.run(["npm", "install", *options], cwd=folder, capture_output=True, text=True)
    if installing.returncode:
        pytest.skip(f"npm could not install the examples' packages: {installing.stderr[:200]}")
    return folder


@pytest.mark.parametrize(
    ("program", "suffix"), [(sys.executable, "py"), ("node", "mjs")], ids=["python", "node"]
)
def test_a_produced_watch_changes_the_list_in_redis(planted, tmp_path, program, suffix):
    if planted.store.connection.clustered:
        pytest.skip("the examples connect to one node")
    settings, user = planted.settings, f"é🎬 {{{suffix}}}:*"
    folder = with_node_packages(tmp_path) if suffix == "mjs" else EXAMPLES

    def run(name, *arguments):
        command = [program, folder / f"{name}.{suffix}", *arguments, settings.namespace]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert len(eventually(lambda: json.loads(run("lookup", settings.redis, user)))) == 10
    run("produce", settings.kafka, user, "b3")
    eventually(lambda: planted.store.lists.read([planted.store.keys.user_prefix + user])[0])
    items = json.loads(run("lookup", settings.redis, user))
    assert "b3" not in items
    assert share_of("b", items) >= 0.8
