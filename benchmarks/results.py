"""The figures of `make bench`, in a JSON file that is rewritten after every run."""

import json
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from benchmarks.rig import Figures

Runs = dict[str, list[float]]  # each figure's value in every run


class Results:
    """For each broker, log and part: the `runs`, the `commit` that was measured, and whether it is `done`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._saved: dict[str, dict[str, dict[str, Any]]] = (
            json.loads(path.read_text()) if path.exists() else {}
        )

    def is_done(self, broker: str, log: str, part: str) -> bool:
        return bool(self._saved.get(broker, {}).get(log, {}).get(part, {}).get("done"))

    def record(self, broker: str, log: str, part: str, measured: Iterable[Figures]) -> None:
        """Save figures as they come. The first of them replace all that the part had before."""
        entry: dict[str, Any] = {"commit": _commit(), "done": False, "runs": {}}
        for figures in measured:
            for name, value in figures.items():
                entry["runs"].setdefault(name, []).append(float(value))
            self._saved.setdefault(broker, {}).setdefault(log, {})[part] = entry
            self._save()
        entry["done"] = True
        self._save()

    def of(self, broker: str) -> dict[str, Runs]:
        """By log."""
        return {
            log: {name: values for part in parts.values() for name, values in part["runs"].items()}
            for log, parts in self._saved.get(broker, {}).items()
        }

    def commits(self) -> set[str]:
        return {
            part["commit"]
            for logs in self._saved.values()
            for parts in logs.values()
            for part in parts.values()
        }

    def _save(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        partial = self._path.with_suffix(".partial")
        partial.write_text(json.dumps(self._saved, indent=1))
        partial.replace(self._path)


def _commit() -> str:
    asked = subprocess.run("git describe --always --dirty", shell=True, capture_output=True, text=True)
    return asked.stdout.strip() or "unknown"
