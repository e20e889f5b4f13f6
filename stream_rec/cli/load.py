"""`send`, `import` and `items`: files into the system."""

import gc
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_rec.cli.connecting import FILE_LAYOUT, PATIENCE_SECONDS, SENT_LAYOUT, connect_for_long
from stream_rec.cli.options import AsJson, Config, DataDir
from stream_rec.cli.output import finish
from stream_rec.cli.progress import progress
from stream_rec.cli.read_options import read_catalogue, read_log, with_read_options
from stream_rec.errors import StreamRecError
from stream_rec.sources.files.options import ReadOptions

if TYPE_CHECKING:
    from stream_rec.settings import Settings
    from stream_rec.sources.files import EventLog

_YOUNG_OBJECTS = 200_000

Files = Annotated[
    list[Path],
    typer.Argument(
        help="CSV, JSON, Parquet or workbooks, or their folders; - is standard input.", allow_dash=True
    ),
]


@with_read_options
def send(
    files: Files,
    read_options: ReadOptions,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Publish a log to Kafka, and return when it is applied."""
    from stream_rec.kafka.publisher import Publisher
    from stream_rec.live.sending import send_events

    began, (settings, store) = time.monotonic(), connect_for_long(config, data_dir, SENT_LAYOUT)
    publisher = Publisher(settings, store, PATIENCE_SECONDS)
    log = _read_for_loading(files, settings, read_options)
    with progress("Sending", len(log)) as report:
        totals = send_events(settings, store, publisher, settings.topics.events, log.payloads, report)
    publisher.publish(settings.topics.users, (merge.record() for merge in log.merges()), wait=True)
    if totals["rejected"] > len(log.rejected):
        typer.echo("Ingest rejected rows that looked valid here. See `stream-rec dead-letters`.", err=True)
    _conclude("events", totals | {"ignored": log.rejected.codes["ignored"]}, began, as_json)


@with_read_options
def import_log(
    files: Files,
    read_options: ReadOptions,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Backfill history straight into Redis, without Kafka. Follow it with `train`."""
    from stream_rec.live.shared_settings.recounting import recount_if_overtaken
    from stream_rec.live.users.changes import Users
    from stream_rec.live.writing.backfill import backfill

    began, (settings, store) = time.monotonic(), connect_for_long(config, data_dir, FILE_LAYOUT)
    log = _read_for_loading(files, settings, read_options)
    with progress("Importing", len(log.valid)) as report:
        totals = backfill(settings, store, log.batches(), log.rejected.codes.elements(), report)
    users = Users(settings, store)
    for merge in log.merges():
        users.apply(merge)
    recount_if_overtaken(settings, store)
    _conclude("events", totals, began, as_json)


@with_read_options
def items(
    files: Files,
    read_options: ReadOptions,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Load or update the catalogue. Fields that the file does not have keep their values."""
    from stream_rec.roles.serve.writer import Writer

    began, (settings, store) = time.monotonic(), connect_for_long(config, data_dir, FILE_LAYOUT)
    writer = Writer(settings, store, patience=PATIENCE_SECONDS)
    catalogue = read_catalogue(files, settings, read_options)
    if catalogue.not_found:
        raise StreamRecError(f"There is no column {catalogue.not_found[0]!r}, which --leave names.")
    with progress("Sending", len(catalogue.objects)) as report:
        receipt = writer.items(catalogue.objects, True, report)
    if refused := receipt["rejected"]:
        typer.echo(
            f"Rejected {len(refused):,} valid rows, the first because {refused[0]['reason']}", err=True
        )
    totals = {"accepted": receipt["accepted"], "rejected": len(catalogue.rejected) + len(refused)}
    _conclude("items", totals | {"ignored": catalogue.rejected.codes["ignored"]}, began, as_json)


def _read_for_loading(files: list[Path], settings: "Settings", options: ReadOptions) -> "EventLog":
    gc.set_threshold(_YOUNG_OBJECTS)  # or the collector looks through each part's long lists again and again
    log = read_log(files, settings, options)
    with progress("Grouping", len(log.valid)) as report:
        log.group_by_user(report)
    return log


def _conclude(things: str, totals: dict[str, int], began: float, as_json: bool) -> None:
    """Exits with 1 if there were rows and every one was rejected or ignored."""
    totals = {outcome: count for outcome, count in totals.items() if count or outcome != "ignored"}
    rows, seconds = sum(totals.values()), round(time.monotonic() - began, 1)
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in totals.items())
    finish(
        {"rows": rows, **totals, "seconds": seconds},
        f"{rows:,} {things} in {seconds} s: {outcomes}.",
        as_json,
    )
    if rows and totals["rejected"] + totals.get("ignored", 0) == rows:
        raise typer.Exit(1)
