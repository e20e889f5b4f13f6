"""`train`, and the `model` commands."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_rec.cli.connecting import connect, connect_for_long
from stream_rec.cli.options import AsJson, Config, DataDir
from stream_rec.cli.output import finish, print_json, print_table
from stream_rec.cli.progress import progress

if TYPE_CHECKING:
    from stream_rec.settings import Settings
    from stream_rec.store import Store

group = typer.Typer(no_args_is_help=True, help="List the model's versions, roll back, freeze, thaw or reset.")

_FROZEN = "It is frozen: no refit replaces it until `stream-rec model thaw`."
_SHOWN_SCORERS = 3


def train(as_json: AsJson = False, config: Config = None, data_dir: DataDir = None) -> None:
    """Refit the factors and the blend now, and return when they are live."""
    _fit(*connect_for_long(config, data_dir), as_json, reset=False)


@group.command("list")
def list_versions(as_json: AsJson = False, config: Config = None, data_dir: DataDir = None) -> None:
    """Show the live version and the kept ones."""
    from stream_rec.live.versions import describe_versions

    report = describe_versions(connect(config, data_dir)[1])
    if as_json:
        return print_json(report)
    if report["versions"]:
        header = ("version", "state", "fitted (UTC)", "events", "quality", "largest shares")
        print_table(header, map(_row, report["versions"]))
        typer.echo()
    typer.echo(_state(report))


@group.command()
def rollback(
    version: Annotated[
        int | None, typer.Argument(help="A kept version.", show_default="the one before")
    ] = None,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Make a kept version live and freeze it, and return when the workers use it."""
    from stream_rec.live.versions import roll_back

    settings, store = connect(config, data_dir)
    roll_back(settings, store, version)
    _tell_state(store, as_json)


@group.command()
def freeze(as_json: AsJson = False, config: Config = None, data_dir: DataDir = None) -> None:
    """Keep the live model as it is. Events still change the lists."""
    store = connect(config, data_dir)[1]
    store.models.freeze()
    _tell_state(store, as_json)


@group.command()
def thaw(as_json: AsJson = False, config: Config = None, data_dir: DataDir = None) -> None:
    """Let refits replace the live model again."""
    store = connect(config, data_dir)[1]
    store.models.thaw()
    _tell_state(store, as_json)


@group.command()
def reset(as_json: AsJson = False, config: Config = None, data_dir: DataDir = None) -> None:
    """Fit from nothing, with the live vectors and blend ignored, and return when that is live."""
    _fit(*connect_for_long(config, data_dir), as_json, reset=True)


def _fit(settings: "Settings", store: "Store", as_json: bool, reset: bool) -> None:
    from stream_rec.roles.train.fitting import train_now

    with progress("Training") as report:
        details = train_now(settings, store, report, reset)
    frozen = store.models.controls().frozen
    if as_json:
        return print_json(details | {"frozen": frozen})
    sentence = f"Model {details['version']} is live, fitted on {details['events']:,} events."
    typer.echo(f"{sentence} {_FROZEN}\n" if frozen else f"{sentence}\n")
    print_table(("scorer", "share"), ((scorer, f"{share:4.0%}") for scorer, share in _shares(details)))


def _tell_state(store: "Store", as_json: bool) -> None:
    from stream_rec.live.versions import describe_versions

    report = describe_versions(store)
    finish(report, _state(report), as_json)


def _state(report: dict[str, Any]) -> str:
    live = f"Model {report['version']} is live." if report["version"] else "The default model is live."
    return f"{live} {_FROZEN if report['frozen'] else 'Refits replace it on schedule.'}"


def _shares(details: dict[str, Any]) -> list[tuple[str, float]]:
    return sorted(details["weights"].items(), key=lambda share: -share[1])


def _row(version: dict[str, Any]) -> tuple[str, ...]:
    return (
        str(version["version"]),
        "live" if version["live"] else "rolled back" if version["rolled_back"] else "",
        f"{datetime.fromtimestamp(version['fitted_at'], UTC):%Y-%m-%d %H:%M}",
        f"{version['events']:,}",
        "" if version["quality"] is None else f"{version['quality']:.3f}",
        ", ".join(f"{scorer} {share:.0%}" for scorer, share in _shares(version)[:_SHOWN_SCORERS]),
    )
