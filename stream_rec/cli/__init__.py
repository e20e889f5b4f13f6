"""The `stream-rec` command. A run imports only the module of the command that it names."""

import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Annotated

import typer

from stream_rec.errors import StreamRecError

# The help panel, and each command in it with its `module:function` in this package, or its group.
_PANELS = {
    "Run": {"up": "run:up", "demo": "demo:demo", "worker": "run:worker", "serve": "run:serve"},
    "Load": {
        "send": "load:send",
        "import": "load:import_log",
        "items": "load:items",
        "inspect": "inspect:inspect",
    },
    "Read": {
        "recommend": "lists:recommend",
        "similar": "lists:similar",
        "trending": "lists:trending",
        "export-lists": "export_lists:export_lists",
    },
    "Operate": {
        "status": "status:status",
        "doctor": "doctor:doctor",
        "top": "top:top",
        "train": "model:train",
        "model": "model:group",
        "config": "config:group",
        "forget": "operate:forget",
        "retract": "operate:retract",
        "dead-letters": "dead_letters:dead_letters",
        "evaluate": "evaluate:evaluate",
    },
}
COMMANDS = {name: (panel, target) for panel, targets in _PANELS.items() for name, target in targets.items()}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit. A fault that the user can fix is printed without a traceback."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    named = arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS
    try:
        _app(named)(arguments, prog_name="stream-rec")
    except StreamRecError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)


def _app(names: Iterable[str]) -> typer.Typer:
    # Typer's own tracebacks could print local variables, and with them secrets.
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(invoke_without_command=True)(_root)
    for name in names:
        panel, target = COMMANDS[name]
        module, _, attribute = target.partition(":")
        command = getattr(import_module(f"{__name__}.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=panel)
        else:
            app.command(name, rich_help_panel=panel)(command)
    return app


def _root(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """A streaming recommender: events in from Kafka, ranked lists out of Redis."""
    if version:
        from importlib import metadata

        typer.echo(metadata.version("stream-rec"))
        raise typer.Exit
