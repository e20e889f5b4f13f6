"""`stream-rec inspect`: how a topic or a file would be read."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_rec.cli.connecting import FILE_LAYOUT, live_settings
from stream_rec.cli.options import AsJson, Config, DataDir
from stream_rec.cli.output import print_json, print_table
from stream_rec.cli.printable import printable
from stream_rec.cli.read_options import report_lines, with_read_options
from stream_rec.errors import StreamRecError
from stream_rec.settings import Settings, load_settings
from stream_rec.settings.sources import Target
from stream_rec.sources.files.options import ReadOptions

if TYPE_CHECKING:
    from stream_rec.sources.inspection.findings import Findings

_CELL_CHARACTERS = 60


@with_read_options
def inspect(
    what: Annotated[
        str, typer.Argument(metavar="TOPIC|FILE", help="A file or folder if there is one so named.")
    ],
    read_options: ReadOptions,
    into: Annotated[Target | None, typer.Option(help="What the records are.", show_default="a guess")] = None,
    shown: Annotated[int, typer.Option("--show", "-n", min=0, help="How many to show.")] = 10,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Show how the first records would be read, and a mapping for them. Changes nothing."""
    from stream_rec.sources.inspection.guess import as_toml

    try:
        settings = live_settings(config, data_dir, FILE_LAYOUT, topic=None if _is_file(what) else what)[0]
    except StreamRecError:  # no system need be running
        settings = load_settings(config, data_dir)
    found = _find(what, settings, read_options, into)
    source = found.source
    is_short_form = what in settings.input_topics and what not in settings.sources
    mapping = None if is_short_form else as_toml(found.name, source, found.unknown_names)
    totals = {
        "read": len(found.read),
        "rejected": len(found.rejected),
        "ignored": found.rejected.codes["ignored"],
    }
    if as_json:
        said = {"notes": [*report_lines(found), *found.warnings], "questions": found.questions}
        print_json({"into": source.target, **totals, "first": found.read[:shown], **said, "mapping": mapping})
        return
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in totals.items())
    how = ", with the mapping below, which is a guess" if found.is_guess and found.read else ""
    _say(f"The start of {what} as {source.target}{how}: {counts}.")
    if rows := found.read[:shown]:
        header = list(dict.fromkeys(key for row in rows for key in row))
        _say("")
        print_table(header, ([_cell(key, row[key]) if key in row else "" for key in header] for row in rows))
    notes = [
        *report_lines(found),
        *found.warnings,
        *(f"A load would stop: {question}" for question in found.questions),
    ]
    for paragraph in filter(None, (notes, mapping and mapping.split("\n"))):
        _say("", *paragraph)


def _is_file(name: str) -> bool:
    return name == "-" or "/" in name or os.path.exists(name)


def _find(name: str, settings: Settings, options: ReadOptions, into: Target | None) -> "Findings":
    from stream_rec.sources.inspection.findings import SAMPLE_RECORDS, inspect_file, inspect_topic

    if _is_file(name):
        return inspect_file(Path(name), settings, options, into)
    if not settings.kafka:
        raise StreamRecError(
            f"There is no file {name!r}. For a topic, start `stream-rec up` or set STREAM_REC_KAFKA."
        )
    from stream_rec.kafka.sample import first_records
    from stream_rec.kafka.schemas import unframer

    records = first_records(settings, name, SAMPLE_RECORDS)
    return inspect_topic(name, records, settings, options, into, unframer(settings.kafka_options))


def _cell(key: str, value: Any) -> str:
    if key in ("timestamp", "published_at", "expires_at") and isinstance(value, int | float) and value < 1e11:
        return f"{datetime.fromtimestamp(value, UTC):%Y-%m-%d %H:%M:%S}Z"
    text = f"{value:g}" if type(value) is float else value
    text = text if type(text) is str else json.dumps(text, ensure_ascii=False)
    return text if len(text) <= _CELL_CHARACTERS else f"{text[: _CELL_CHARACTERS - 3]}..."


def _say(*lines: str) -> None:
    for line in lines:
        typer.echo(printable(line))
