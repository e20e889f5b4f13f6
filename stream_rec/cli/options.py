"""The options that many commands share."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[
    Path | None,
    typer.Option("--config", envvar="STREAM_REC_CONFIG", metavar="FILE", help="A TOML file of settings."),
]
DataDir = Annotated[
    Path | None,
    typer.Option("--data-dir", metavar="FOLDER", help="The folder of `up`.", show_default=".stream-rec"),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
