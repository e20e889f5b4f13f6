"""`stream-rec doctor`."""

from collections import Counter

import typer

from stream_rec.cli.options import AsJson, Config, DataDir
from stream_rec.cli.output import print_json
from stream_rec.cli.printable import printable

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


def doctor(as_json: AsJson = False, config: Config = None, data_dir: DataDir = None) -> None:
    """Check Kafka, Redis and the workers, and say how to mend what is wrong. Changes nothing."""
    from stream_rec.live.doctor import examine

    results = examine(config, data_dir)
    counts = Counter(result.status for result in results)
    if as_json:
        print_json({"ok": not counts["problem"], "results": [result._asdict() for result in results]})
    else:
        width = max(len(result.check) for result in results)
        for check, status, message, remedy in results:
            typer.echo(
                f"{typer.style(f'{status:7}', _COLOURS[status])}  {check:{width}}  {printable(message)}"
            )
            if remedy:
                typer.echo(f"{'':7}  {'':{width}}  {printable(remedy)}")
        typer.echo(f"Problems: {counts['problem']}. Warnings: {counts['warning']}.")
    if counts["problem"]:
        raise typer.Exit(1)
