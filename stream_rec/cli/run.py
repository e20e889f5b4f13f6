"""The commands that run the system: `up`, `worker` and `serve`."""

from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from stream_rec.cli.options import Config, DataDir
from stream_rec.roles.launch import run_role, stop_on_signals
from stream_rec.roles.serve.http import check_exposure
from stream_rec.settings import Settings, load_settings

Port = Annotated[
    int | None,
    typer.Option("--port", min=0, max=65535, help="The HTTP port; 0 picks a free one.", show_default="8720"),
]
Host = Annotated[
    str | None,
    typer.Option("--host", help="The HTTP address. Any but loopback needs a key.", show_default="127.0.0.1"),
]


class Role(StrEnum):
    ingest = "ingest"
    rank = "rank"
    train = "train"
    monitor = "monitor"


def up(config: Config = None, data_dir: DataDir = None, port: Port = None, host: Host = None) -> None:
    """Run every role on this machine until stopped, on embedded servers unless addresses are set."""
    stop = stop_on_signals()
    from stream_rec.live.health import logs
    from stream_rec.local.stack import Interrupted, Stack

    settings = _listening(load_settings(config, data_dir, discover=False), host, port)
    logs.configure(settings)
    tell = partial(typer.echo, err=True)
    try:
        with Stack(settings, say=tell, stop=stop) as stack:
            stack.wait_for_every_role()
            if not stop.is_set():
                typer.echo(_summary(settings, stack.settings, stack.url))
            stop.wait()
            tell("Stopping.")
    except Interrupted as interruption:
        tell(interruption)


def worker(
    role: Annotated[Role, typer.Argument(help="The role to run.")],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Run one role against Kafka and Redis. Any number of each can run."""
    run_role(role.value, load_settings(config, data_dir))


def serve(config: Config = None, data_dir: DataDir = None, port: Port = None, host: Host = None) -> None:
    """Run the HTTP API and the console alone."""
    run_role("serve", _listening(load_settings(config, data_dir), host, port))


def _listening(settings: Settings, host: str | None, port: int | None) -> Settings:
    chosen = {name: value for name, value in (("host", host), ("port", port)) if value is not None}
    settings = settings.model_copy(update={"http": settings.http.model_copy(update=chosen)})
    check_exposure(settings)
    return settings


def _summary(asked: Settings, running: Settings, url: str) -> str:
    # A Redis address that the user set may hold a password.
    redis = "as configured" if asked.redis else f"{running.redis} (embedded)"
    kafka = asked.kafka or f"{running.kafka} (embedded)"
    return (
        "stream-rec is ready. Ctrl-C stops it.\n"
        f"  HTTP and console  {url}\n"
        f"  Kafka             {kafka}\n"
        f"  Redis             {redis}\n"
        f"  Data folder       {running.data_dir}"
    )
