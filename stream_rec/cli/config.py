"""The `config` commands: the live settings."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from stream_rec.cli.options import AsJson, Config, DataDir
from stream_rec.cli.output import print_json
from stream_rec.settings.shared import SHARED, shared_values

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
