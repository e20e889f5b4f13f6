"""`stream-rec status`."""

from stream_rec.cli.connecting import connect
from stream_rec.cli.options import AsJson, Config, DataDir
from stream_rec.cli.output import print_json


def status(as_json: AsJson = False, config: Config = None, data_dir: DataDir = None) -> None:
    """Lag, totals, the model and its weights, the workers and alerts."""
    from stream_rec.live.health.status import status as read_status

    report = read_status(*connect(config, data_dir))
    if as_json:
        return print_json(report)
    from rich.console import Console

    from stream_rec.cli.top_view import render

    Console().print(render(report))
