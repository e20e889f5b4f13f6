"""How a command reaches the running system, and comes to act on the same settings as its roles."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from stream_rec.cli.printable import printable

if TYPE_CHECKING:
    from stream_rec.settings import Settings
    from stream_rec.store import Store

# These say how records are laid out, and a file may be laid out otherwise than the topics are.
_LAYOUT = ("events", "sources")


def connect(
    config: Path | None, data_dir: Path | None, reads_file: bool = False
) -> tuple["Settings", "Store"]:
    """The result of `live_settings`, with the store opened."""
    settings, store = live_settings(config, data_dir, reads_file)
    return settings, store.open()


def live_settings(
    config: Path | None, data_dir: Path | None, reads_file: bool = False
) -> tuple["Settings", "Store"]:
    """The live settings win over those that the command was given, and a warning names each of those.

    A command that reads a file keeps the layout that it was given.
    """
    from stream_rec.live.shared_settings.commands import resolve
    from stream_rec.settings.shared import shared_values, with_shared

    resolved = resolve(config, data_dir)
    kept = _LAYOUT if reads_file else ()
    if unused := [one for one in resolved.differences if one.name.partition(".")[0] not in kept]:
        typer.echo("Warning: using the live settings, not these (live -> given):", err=True)
        for difference in unused:
            typer.echo(f"  {printable(str(difference))}", err=True)
        typer.echo("`stream-rec config apply FILE` changes them for all roles.", err=True)
    layout = {name: table for name, table in shared_values(resolved.asked).items() if name in kept}
    return with_shared(resolved.settings, shared_values(resolved.settings) | layout), resolved.store
