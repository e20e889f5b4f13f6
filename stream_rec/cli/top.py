"""`stream-rec top`: the metrics topic in a terminal."""

import json
import sys
import time
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Annotated, Any

import typer

from stream_rec.cli.options import AsJson, Config, DataDir
from stream_rec.errors import StreamRecError
from stream_rec.settings import Settings, load_settings

_SILENT_SECONDS = 15


def top(
    config: Config = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
    follow: Annotated[
        bool | None,
        typer.Option(
            "--follow/--once",
            help="Keep up with the topic, or show one record.",
            show_default="follow on a terminal, without --json",
        ),
    ] = None,
) -> None:
    """Show throughput, lag, freshness, accuracy and alerts, live from the metrics topic."""
    from rich.console import Console, Group
    from rich.live import Live

    from stream_rec.cli.top_view import render

    settings = load_settings(config, data_dir)
    silence = (
        f"Nothing new on {settings.topics.metrics}. Is Kafka up, and `stream-rec worker monitor` running?"
    )
    console, live = Console(), sys.stdout.isatty() and not as_json
    follow = live if follow is None else follow
    with suppress(KeyboardInterrupt), closing(_records(settings)) as records:
        if live and follow:
            with Live("Waiting for the monitor.", console=console, auto_refresh=False) as screen:
                for record in records:
                    screen.update(
                        Group(render(record), "\nCtrl-C ends.") if record else silence, refresh=True
                    )
        for record in records if follow else [next(records)]:
            if record and as_json:
                typer.echo(json.dumps(record))
            elif record:
                console.print(render(record), "")
            elif follow:
                typer.echo(silence, err=True)
            else:
                raise StreamRecError(silence)


def _records(settings: Settings) -> Generator[dict[str, Any] | None]:
    """Each record written from now on, and None after each long silence."""
    from stream_rec.kafka.json_topics import JsonTail
    from stream_rec.roles.serve.metrics_history import is_report

    with closing(JsonTail(settings, settings.topics.metrics)) as tail:
        heard_at = time.monotonic()
        while True:
            records = [record for record in tail.poll(0.5) if is_report(record)]
            yield from records
            silent = not records and time.monotonic() - heard_at > _SILENT_SECONDS
            if silent:
                yield None
            if records or silent:
                heard_at = time.monotonic()
