"""Progress for long work, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

_LOG_SECONDS = 5


@contextmanager
def progress(doing: str, total: int | None = None) -> Iterator[Callable[[int | str], None]]:
    """Gives a function that takes the amount done, or the name of a new step.

    A terminal shows a bar that vanishes at the end. A log gets a line every few seconds.
    """
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task, logged_at = bar.add_task(doing, total=total), time.monotonic()

        def report(state: int | str) -> None:
            nonlocal logged_at
            if isinstance(state, str):
                bar.update(task, description=state)
            else:
                bar.update(task, completed=state)
            if not console.is_terminal and time.monotonic() - logged_at > _LOG_SECONDS:
                logged_at = time.monotonic()
                typer.echo(state if isinstance(state, str) else f"{doing}: {state:,} of {total:,}", err=True)

        yield report
