"""The options that many commands share."""

from pathlib import Path
from typing import Annotated

import typer

from stream_rec.finding import DEFAULT_DATA_DIR
from stream_rec.ids import MAX_ID_BYTES

Config = Annotated[
    Path | None,
    typer.Option("--config", envvar="STREAM_REC_CONFIG", metavar="FILE", help="A TOML file of settings."),
]
DataDir = Annotated[
    Path | None,
    typer.Option("--data-dir", metavar="FOLDER", help="The folder of `up`.", show_default=DEFAULT_DATA_DIR),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def checked_id(text: str) -> str:
    """The callback of an argument that is an id."""
    try:
        if 0 < len(text.encode()) <= MAX_ID_BYTES:
            return text
    except UnicodeError:
        pass
    raise typer.BadParameter(f"an id has 1 to {MAX_ID_BYTES} bytes of UTF-8")
