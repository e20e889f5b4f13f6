"""The programs in examples/, built as docs/clients.md says but in a folder of the test run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.maven import java, maven_turn, program

EXAMPLES = Path(__file__).parents[2] / "examples"
VECTORS = EXAMPLES / "vectors.json"


def build(language, folder):
    """For each of the language's programs, the command that its arguments follow."""
    shutil.copytree(
        EXAMPLES, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules", "target")
    )
    return {"python": _python, "node": _node, "java": _java, "go": _go}[language](folder)


def run(command, *arguments, **variables):
    # Java 17 reads its arguments in the locale's encoding.
    environment = os.environ | {"LC_ALL": "C.UTF-8"} | variables
    return subprocess.run([*command, *arguments], env=environment, capture_output=True, encoding="utf-8")


def output_of(command, *arguments, **variables):
    done = run(command, *arguments, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _python(folder):
    return {name: [sys.executable, folder / f"{name}.py"] for name in ("produce", "lookup", "check_vectors")}


def _node(folder):
    """`make test` needs only Python, so outside CI it does without Node."""
    do_without = pytest.fail if os.environ.get("CI") else pytest.skip
    if not (shutil.which("node") and shutil.which("npm")):
        do_without("Node.js and npm are not installed")
    options = [
        "--prefer-offline",
        "--ignore-scripts",
        "--no-audit",
        "--fetch-retries=1",
        "--fetch-retry-mintimeout=1000",
    ]
    if (
        installing := run(["npm", "install", "--prefix", folder, *options, "--fetch-timeout=20000"])
    ).returncode:
        do_without(f"npm could not install the examples' packages: {installing.stderr[:200]}")
    return {name: ["node", folder / f"{name}.mjs"] for name in ("produce", "lookup", "check_vectors")}


def _java(folder):
    with maven_turn():
        command = [program("mvn"), "-q", "-B", "-f", folder / "java", "package"]
        output_of(command, MAVEN_OPTS="-XX:TieredStopAtLevel=1")
    return {
        name: java(str(folder / "java/target/lib/*"), name.title().replace("_", ""))
        for name in ("produce", "produce_file", "lookup", "check_vectors")
    }


def _go(folder):
    go, built = [program("go"), "-C", folder / "go"], folder / "built"
    # With -trimpath, Go's cache serves a build in any folder.
    output_of([*go, "build", "-trimpath", "-o", f"{built}/", "./..."], CGO_ENABLED="0")
    output_of([*go, "test", "-trimpath", "-c", "-o", built / "vectors", "./lookup"], CGO_ENABLED="0")
    return {
        "produce": [built / "produce"],
        "lookup": [built / "lookup"],
        "check_vectors": [built / "vectors", "-test.v", "-vectors"],
    }
