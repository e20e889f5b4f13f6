"""`forget` and `retract`: taking data back."""

from typing import Annotated, Any

import typer

from stream_rec.cli.connecting import connect, connect_for_long
from stream_rec.cli.options import AsJson, Config, DataDir, checked_id
from stream_rec.cli.output import finish
from stream_rec.cli.progress import progress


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


def _condition(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Which events: all that is given")


def retract(
    user_id: Annotated[
        str | None, _condition("--user-id", "--user", metavar="ID", help="Of this user.")
    ] = None,
    item_id: Annotated[
        str | None, _condition("--item-id", "--item", metavar="ID", help="On this item.")
    ] = None,
    event: Annotated[str | None, _condition(metavar="NAME", help="With this name.")] = None,
    since: Annotated[
        str | None, _condition(metavar="TIME", help="From this epoch or ISO 8601 time on.")
    ] = None,
    until: Annotated[
        str | None, _condition(metavar="TIME", help="Up to this time, or else up to now.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the events.")] = False,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Take back events, as if they had never been sent, and refuse them if they come again."""
    from pydantic import ValidationError

    from stream_rec.roles.serve.requests import faults
    from stream_rec.roles.serve.retractions import RetractRequest
    from stream_rec.roles.serve.writer import Writer
    from stream_rec.schema.events import BadRecord

    try:
        request = RetractRequest(
            user_id=user_id, item_id=item_id, event=event, since=since, until=until, dry_run=dry_run
        )
    except ValidationError as error:
        raise typer.BadParameter("; ".join(faults(error.errors()).values())) from None
    settings, store = connect_for_long(config, data_dir)
    try:
        with progress("Profiles searched", store.shards.count_users()) as report:
            count = Writer(settings, store).retract(request, report)
    except BadRecord as error:
        raise typer.BadParameter(str(error)) from None
    events = f"{count:,} event{'s' * (count != 1)}"
    sentence = f"{events} would be retracted. Nothing was changed." if dry_run else f"Retracted {events}."
    finish({"retracted": count}, sentence, as_json)
