"""How a command reaches the running system, and comes to act on the same settings as its roles."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from stream_rec.cli.printable import printable
from stream_rec.finding import overlay

if TYPE_CHECKING:
    from stream_rec.settings import Settings
    from stream_rec.settings.shared import Difference
    from stream_rec.store import Store

PATIENCE_SECONDS = 60  # for Redis to answer, and for ingest to move: a worker may be starting

# A file may be laid out otherwise than the topics are, so a command that reads one keeps these as given.
FILE_LAYOUT = {"events": {"fields", "names"}, "sources": True}
SENT_LAYOUT = FILE_LAYOUT | {"events": {"fields"}}  # it is ingest that reads the event names


def connect(
    config: Path | None, data_dir: Path | None, keep: dict[str, Any] | None = None
) -> tuple["Settings", "Store"]:
    """The result of `live_settings`, with the store opened."""
    settings, store = live_settings(config, data_dir, keep)
    return settings, store.open()


def connect_for_long(
    config: Path | None, data_dir: Path | None, keep: dict[str, Any] | None = None
) -> tuple["Settings", "Store"]:
    """As `connect`, for a job that a stall of Redis, such as a fork or a slow disk, must not end halfway."""
    settings, store = live_settings(config, data_dir, keep, PATIENCE_SECONDS)
    return settings, store.open()


def live_settings(
    config: Path | None,
    data_dir: Path | None,
    keep: dict[str, Any] | None = None,
    patience: float = 0,
    topic: str | None = None,
) -> tuple["Settings", "Store"]:
    """The live settings win over those given, but for `keep`. Standard error names each that differs.

    `topic` is the one to be read, where `keep` is not for a file.
    """
    from stream_rec.live.shared_settings.commands import resolve
    from stream_rec.settings.shared import differences, shared_part, shared_values, with_shared

    settings, store, _, asked = resolve(config, data_dir, patience)
    live, given = shared_values(settings), shared_values(asked)
    used = overlay(live, shared_part(given, keep)) if keep else live
    if topic is None:
        _tell("Reading this file otherwise than the roles read their topics", differences(live, used))
    elif _layout_of(topic, live) != _layout_of(topic, used):
        typer.echo(printable(f"Trying the given mapping of {topic}, which is not live."), err=True)
    _tell("Warning: using the live settings, which only `config apply` changes", differences(used, given))
    return with_shared(settings, used), store


def _layout_of(topic: str, values: dict[str, Any]) -> tuple[Any, Any]:
    return values.get("events"), values.get("sources", {}).get(topic)


def _tell(heading: str, differences: "list[Difference]") -> None:
    if differences:
        lines = [f"{heading} (live -> given):", *(f"  {printable(str(one))}" for one in differences)]
        typer.echo("\n".join(lines), err=True)
