"""`stream-rec demo`: the system at work, with nothing to set up."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_rec.cli.options import Config
from stream_rec.cli.printable import printable
from stream_rec.cli.read_options import read_catalogue, read_log, with_read_options
from stream_rec.cli.run import Port
from stream_rec.errors import StreamRecError
from stream_rec.roles.launch import stop_on_signals
from stream_rec.settings import Settings, load_settings
from stream_rec.sources.files.options import ReadOptions

if TYPE_CHECKING:
    from stream_rec.local.demo.tour import Stop
    from stream_rec.local.demo.traffic import Traffic

_REPORT_SECONDS = 5
_DEEDS = {"click": "clicks", "watch": "watches all of", "skip": "skips"}


@with_read_options
def demo(
    file: Annotated[
        Path | None, typer.Argument(help="A log to replay.", show_default="a simulated audience")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(min=0, metavar="N", help="End this long after the lists first show.")
    ] = None,
    items: Annotated[Path | None, typer.Option(metavar="FILE", help="The catalogue of that log.")] = None,
    port: Port = None,
    config: Config = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Run everything in a scratch folder, fed by a simulated audience or a replay of a log."""
    from stream_rec.cli.top_view import headline
    from stream_rec.local.demo.session import flowing, running
    from stream_rec.local.demo.tour import tour
    from stream_rec.local.stack import Interrupted

    settings = load_settings(config, discover=False)
    traffic = _traffic(file, items, settings, read_options)
    stop = stop_on_signals()
    _say(f"{traffic.label}. Starting in a scratch folder.")
    with suppress(Interrupted), running(settings, traffic, port, _say, stop) as system:
        end = time.monotonic() + (math.inf if seconds is None else seconds)
        for one in tour(system.api, traffic.now()):
            _show(one)
        _say("")
        typer.secho(f"Console: {system.url}/", bold=True)
        _say(f"Other commands reach this demo with --data-dir {system.settings.data_dir}")
        _say("Ctrl-C stops it.")
        with flowing(traffic, system.api, _say):
            while (left := end - time.monotonic()) > 0 and not stop.wait(min(left, _REPORT_SECONDS)):
                with suppress(StreamRecError):  # the traffic reports outages
                    _say(headline(system.api.get("/v1/status")))


def _traffic(file: Path | None, items: Path | None, settings: Settings, options: ReadOptions) -> "Traffic":
    from stream_rec.local.demo.traffic import LogTraffic, Simulation

    if file is None:
        if items:
            raise typer.BadParameter("name the log that it belongs to as well", param_hint="--items")
        return Simulation()
    log = read_log(file, settings, options, offline=True)
    if not len(log.batch):
        raise StreamRecError(f"{file} has no valid events.")
    if items is None:
        return LogTraffic(file.name, log, [])
    catalogue = read_catalogue(items, settings, options.for_catalogue({}))
    return LogTraffic(file.name, log, list(catalogue.objects))


def _show(stop: "Stop") -> None:
    def name(item: dict) -> str:
        tags = ", ".join((item.get("tags") or [])[:2])
        return printable((item.get("title") or item["item_id"])[:60] + (f" ({tags})" if tags else ""))

    heading = "A new user, guest, gets what is trending:"
    if stop.event and stop.item:
        heading = (
            f"guest {_DEEDS[stop.event]} {name(stop.item)}. {stop.seconds * 1000:.0f} ms later (+ is new):"
        )
    typer.secho(f"\n{heading}", bold=True)
    width = max((len(name(item)) for item in stop.items), default=0)
    for place, item in enumerate(stop.items, 1):
        mark = typer.style("+", fg="green") if stop.event and item["item_id"] not in stop.before else " "
        reason = typer.style(printable(next(iter(item["reasons"]), "")), dim=True)
        typer.echo(f" {mark} {place}. {name(item):{width}}  {reason}")


def _say(line: str) -> None:
    typer.echo(printable(line))
