"""`stream-rec dead-letters`: list what ingest could not use, and send it again."""

from collections import Counter, deque
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from stream_rec.cli.connecting import live_settings
from stream_rec.cli.options import AsJson, Config, DataDir
from stream_rec.cli.printable import printable
from stream_rec.settings import Settings, load_settings

if TYPE_CHECKING:
    from stream_rec.kafka.dead_letters import Letter

_SHOWN = 20
_EXCERPT_BYTES = 120


def dead_letters(
    config: Config = None,
    data_dir: DataDir = None,
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Read only the latest N.")] = None,
    code: Annotated[str | None, typer.Option("--code", help="Only those with this code.")] = None,
    resend: Annotated[
        bool, typer.Option("--resend", help="Publish them again, after a fix to the settings.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the records that ingest rejected, with their reasons, or send them again."""
    import msgspec

    from stream_rec.kafka.dead_letters import read_letters

    # Listing needs only Kafka. Resending needs to know which topics ingest reads now.
    settings = live_settings(config, data_dir)[0] if resend else load_settings(config, data_dir)
    letters = (letter for letter in read_letters(settings, last) if code in (None, letter.code))
    if resend:
        outcome = _resend(settings, list(letters))
        summary = "Sent {sent:,} of {letters:,} again. Rejected meanwhile: {rejected:,}.".format(**outcome)
        typer.echo(msgspec.json.encode(outcome) if as_json else summary)
    elif as_json:
        typer.echo(msgspec.json.encode(list(letters)))
    else:
        _show(letters)


def _resend(settings: Settings, letters: "list[Letter]") -> dict[str, int]:
    from stream_rec.kafka.dead_letters import resend
    from stream_rec.kafka.publisher import Publisher
    from stream_rec.store import Store

    with closing(Store(settings)) as store:
        before = store.counters()
        sent = resend(settings, Publisher(settings, store), letters)
        growth = store.counters() - before
    return {"letters": len(letters), "sent": sent, "rejected": growth["rejected"] + growth["items_rejected"]}


def _show(letters: "Iterable[Letter]") -> None:
    codes: Counter[str] = Counter()
    latest: deque[Letter] = deque(maxlen=_SHOWN)
    for letter in letters:
        codes[letter.code] += 1
        latest.append(letter)
    if not codes:
        return typer.echo("No dead letters.")
    for letter in latest:
        when = datetime.fromtimestamp(letter.at).strftime("%Y-%m-%d %H:%M:%S")
        excerpt = (letter.value or b"")[:_EXCERPT_BYTES].decode(errors="backslashreplace")
        origin = f"{letter.topic}:{letter.partition}@{letter.offset}"
        typer.echo(printable(f"{when}  {origin}  {letter.code}: {letter.reason}"))
        typer.echo(printable(f"    {excerpt or '(no value)'}"))
    by_code = ", ".join(f"{count:,} {code}" for code, count in codes.most_common())
    shown = f" The latest {_SHOWN} are shown; --json gives all." if codes.total() > _SHOWN else ""
    typer.echo(printable(f"{codes.total():,} in all: {by_code}.{shown}"))
