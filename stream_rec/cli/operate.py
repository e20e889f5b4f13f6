"""`train` and `forget`."""

from typing import Annotated

import typer

from stream_rec.cli.options import AsJson, Config, DataDir, checked_id
from stream_rec.cli.output import finish, print_json, print_table
from stream_rec.cli.progress import progress
from stream_rec.settings import load_settings


def train(as_json: AsJson = False, config: Config = None, data_dir: DataDir = None) -> None:
    """Refit the factors and the blend now, and return when they are live."""
    from stream_rec.roles.train.worker import train_now
    from stream_rec.store import Store

    settings = load_settings(config, data_dir)
    store = Store(settings).open()
    with progress("Training") as report:
        model = train_now(settings, store, report)
    if as_json:
        return print_json(model)
    typer.echo(f"Model {model['version']} is live, fitted on {model['events']:,} events.\n")
    shares = sorted(model["weights"].items(), key=lambda share: -share[1])
    print_table(("scorer", "share"), ((scorer, f"{share:4.0%}") for scorer, share in shares))


def forget(
    user: Annotated[str, typer.Argument(help="The user's id.", callback=checked_id)],
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Erase all that is held on a user, and keep their old events from coming back."""
    from stream_rec.roles.serve.writer import Writer
    from stream_rec.store import Store

    settings = load_settings(config, data_dir)
    store = Store(settings).open()
    found = any(store.shards.user(settings.stored_id(user)))
    Writer(settings, store).erase(user)
    sentence = "Erased." if found else "Nothing was held on this user. Their earlier events will be refused."
    finish({"erased": True, "found": found}, sentence, as_json)
