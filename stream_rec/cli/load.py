"""`send`, `import` and `items`: files into the system."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_rec.cli.connecting import FILE_LAYOUT, SENT_LAYOUT, connect
from stream_rec.cli.options import AsJson, Config, DataDir
from stream_rec.cli.output import finish
from stream_rec.cli.progress import progress
from stream_rec.cli.read_options import report_rejections, with_read_options
from stream_rec.settings import Settings
from stream_rec.sources.files.options import ReadOptions

if TYPE_CHECKING:
    from stream_rec.sources.files import EventLog

File = Annotated[
    Path, typer.Argument(help="CSV, TSV, JSON Lines or Parquet; - is standard input.", allow_dash=True)
]

PATIENCE_SECONDS = 60  # for ingest to move: a worker may be starting, or taking over partitions


@with_read_options
def send(
    file: File,
    read_options: ReadOptions,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Publish a log to Kafka, and return when it is applied."""
    from stream_rec.kafka.publisher import Publisher
    from stream_rec.live.sending import send_events

    began, (settings, store) = time.monotonic(), connect(config, data_dir, SENT_LAYOUT)
    publisher = Publisher(settings, store, PATIENCE_SECONDS)
    log = _read_log(file, settings, read_options)
    with progress("Sending", len(log)) as report:
        totals = send_events(settings, store, publisher, settings.topics.events, log.payloads, report)
    if totals["rejected"] > len(log.rejections):
        typer.echo("Ingest rejected rows that looked valid here. See `stream-rec dead-letters`.", err=True)
    _conclude("events", totals, began, as_json)


@with_read_options
def import_log(
    file: File,
    read_options: ReadOptions,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Backfill history straight into Redis, without Kafka. Follow it with `train`."""
    from stream_rec.live.writing.backfill import backfill

    began, (settings, store) = time.monotonic(), connect(config, data_dir, FILE_LAYOUT)
    log = _read_log(file, settings, read_options)
    with progress("Importing", len(log.batch)) as report:
        totals = backfill(settings, store, log.batch, [row.code for row in log.rejections], report)
    _conclude("events", totals, began, as_json)


@with_read_options
def items(
    file: File,
    read_options: ReadOptions,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Load or update the catalogue. Fields that the file does not have keep their values."""
    from stream_rec.roles.serve.writer import Writer
    from stream_rec.sources.files import read_items

    began, (settings, store) = time.monotonic(), connect(config, data_dir, FILE_LAYOUT)
    writer = Writer(settings, store, patience=PATIENCE_SECONDS)
    with progress("Reading"):
        catalogue = read_items(file, read_options)
    report_rejections(catalogue.rejections)
    with progress("Sending", len(catalogue.objects)) as report:
        receipt = writer.items(catalogue.objects, True, report)
    if refused := receipt["rejected"]:
        typer.echo(
            f"Rejected {len(refused):,} valid rows, the first because {refused[0]['reason']}", err=True
        )
    totals = {"accepted": receipt["accepted"], "rejected": len(catalogue.rejections) + len(refused)}
    _conclude("items", totals, began, as_json)


def _read_log(file: Path, settings: Settings, options: ReadOptions) -> "EventLog":
    from stream_rec.sources.files import read_events

    with progress("Reading"):
        log = read_events(file, settings, options)
    report_rejections(log.rejections)
    return log


def _conclude(things: str, totals: dict[str, int], began: float, as_json: bool) -> None:
    """Exits with 1 if there were rows and every one was rejected."""
    rows, seconds = sum(totals.values()), round(time.monotonic() - began, 1)
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in totals.items())
    finish(
        {"rows": rows, **totals, "seconds": seconds},
        f"{rows:,} {things} in {seconds} s: {outcomes}.",
        as_json,
    )
    if rows and totals["rejected"] == rows:
        raise typer.Exit(1)
