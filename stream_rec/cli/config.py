"""The `config` commands: the live settings."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from stream_rec.cli.options import AsJson, Config, DataDir
from stream_rec.cli.output import finish, print_json
from stream_rec.cli.printable import printable
from stream_rec.finding import overlay, read_file
from stream_rec.settings import find_settings, validated
from stream_rec.settings.shared import SHARED, own_part, shared_values

group = typer.Typer(no_args_is_help=True, help="Show or change the live settings that all roles share.")

_FINDING = {"kafka", "redis", "namespace", "data_dir"}  # these chose the system, so they were of use


@group.command()
def show(
    changed: Annotated[bool, typer.Option("--changed", help="Only those not at their default.")] = False,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Print the live settings, as a file that `config apply` takes."""
    import tomli_w

    from stream_rec.live.shared_settings.commands import resolve

    settings, _, record, _ = resolve(config, data_dir)
    every = settings.model_dump(mode="json", include=SHARED, exclude_none=True)
    values = shared_values(settings) if changed else every
    if as_json:
        return print_json(values)
    if record:
        cause = f"the start of {record.by}" if record.by in record.files else record.by
        typer.echo(
            f"# Live since {datetime.fromtimestamp(record.at, UTC):%Y-%m-%d %H:%M:%S} UTC, by {cause}.\n"
        )
    else:
        typer.echo("# No role has started yet, so these are this command's own.\n")
    typer.echo(tomli_w.dumps(values), nl=False)


@group.command()
def apply(
    file: Annotated[Path, typer.Argument(help="A TOML file of settings. What it leaves out is reset.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only check it and show the difference.")
    ] = False,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Make a file's shared settings the live ones, and return when every running worker uses them."""
    from stream_rec.live.shared_settings.applying import apply_settings
    from stream_rec.store import Store

    # The file is read as a role would read it. `--config` adds only addresses and the like.
    written = read_file(file)
    found = find_settings(overlay(own_part(read_file(config)), written), data_dir)
    settings = validated(overlay(own_part(found.running), found.given))
    changes, warning = apply_settings(settings, Store(settings).open(), dry_run)
    not_live = [name for name, value in own_part(written).items() if value != {} and name not in _FINDING]
    lines = [printable(str(change)) for change in changes]
    if not changes:
        lines.append("The live settings are these already.")
    else:
        lines.append(
            "\nThis was a dry run: nothing has changed." if dry_run else "\nIn force in every running role."
        )
    if not_live:
        lines.append(f"Each process reads these only at its start: {', '.join(not_live)}.")
    document = {
        "applied": not dry_run,
        "changes": [change._asdict() for change in changes],
        "not_live": not_live,
    }
    finish(document, "\n".join(lines), as_json)
    if warning:
        typer.echo(f"Warning: {warning}", err=True)
