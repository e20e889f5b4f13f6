"""Java libraries for tests, fetched through Maven."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
_PROJECT = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>stream-rec</groupId><artifactId>tests</artifactId><version>0</version>
  <dependencies>{}</dependencies>
</project>"""
_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"


def program(name):
    """The path of a program such as `java`. Its absence fails a test, because a skip would go unnoticed."""
    if not (path := shutil.which(name)):
        raise RuntimeError(f"`{name}` is not on the PATH. These tests need Java 17 or later, and Maven.")
    return path


@contextmanager
def maven_turn():
    """Hold this while Maven runs, since two at once can damage its local repository."""
    with Path(sys.prefix, "maven.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def class_path(*libraries):
    """The class path of libraries named as `group:artifact:version`, with all that they need.

    Maven runs the first time only: the answer is kept in the virtual environment.
    """
    kept = Path(sys.prefix, f"class-path-{hashlib.sha256(repr(libraries).encode()).hexdigest()[:16]}")
    if not kept.exists() or not all(map(os.path.exists, kept.read_text().split(os.pathsep))):
        written = kept.with_suffix(f".{os.getpid()}")  # so that no other process reads half of it
        with maven_turn(), tempfile.TemporaryDirectory() as folder:
            dependencies = "".join(_DEPENDENCY.format(*one.split(":")) for one in libraries)
            Path(folder, "pom.xml").write_text(_PROJECT.format(dependencies))
            command = [
                program("mvn"),
                "-q",
                "-B",
                f"{_PLUGIN}:build-classpath",
                f"-Dmdep.outputFile={written}",
            ]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"Maven could not fetch {', '.join(libraries)}:\n{done.stdout}{done.stderr}")
        written.replace(kept)
    return kept.read_text()


def java(path, *arguments, heap="512m"):
    """The command that runs a class, with the JVM set to start fast and use little CPU and memory."""
    frugal = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms128m", f"-Xmx{heap}"]
    return [program("java"), *frugal, "-cp", path, *map(str, arguments)]
