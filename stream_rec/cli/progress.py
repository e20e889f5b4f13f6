"""Progress for long work, on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from rich.progress import Progress

_LOG_SECONDS = 5


class Gauge:
    """Call it with the amount done, or with the name of a new step."""

    def __init__(self, bar: "Progress", doing: str, total: int | None) -> None:
        self._bar, self._doing, self._total = bar, doing, total
        self._task, self._logged_at = bar.add_task(doing, total=total), time.monotonic()

    def __call__(self, state: int | str) -> None:
        if isinstance(state, str):
            self._bar.update(self._task, description=state)
            self._log(state)
        else:
            self.step(self._doing, state, self._total)

    def step(self, doing: str, done: int, total: int | None) -> None:
        """For work of several steps, each with a total of its own."""
        self._bar.update(self._task, description=doing, completed=done, total=total)
        self._log(f"{doing}: {done:,}" + (f" of {total:,}" if total else ""))

    def _log(self, line: str) -> None:
        if self._bar.disable and time.monotonic() - self._logged_at > _LOG_SECONDS:
            self._logged_at = time.monotonic()
            typer.echo(line, err=True)


@contextmanager
def progress(doing: str, total: int | None = None) -> Iterator[Gauge]:
    """A terminal shows a bar that vanishes at the end. A log gets a line every few seconds."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        yield Gauge(bar, doing, total)
