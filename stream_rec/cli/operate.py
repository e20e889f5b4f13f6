"""`forget`."""

from typing import Annotated

import typer

from stream_rec.cli.connecting import connect
from stream_rec.cli.options import AsJson, Config, DataDir, checked_id
from stream_rec.cli.output import finish


def forget(
    user: Annotated[str, typer.Argument(help="The user's id.", callback=checked_id)],
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Erase all that is held on a user, and keep their old events from coming back."""
    from stream_rec.roles.serve.writer import Writer

    settings, store = connect(config, data_dir)
    found = any(store.shards.user(settings.stored_id(user)))
    Writer(settings, store).erase(user)
    sentence = "Erased." if found else "Nothing was held on this user. Their earlier events will be refused."
    finish({"erased": True, "found": found}, sentence, as_json)
