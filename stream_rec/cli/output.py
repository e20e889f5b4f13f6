"""What commands print. Ids and titles are other people's text, and never reach a terminal as commands."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import typer

from stream_rec.cli.printable import printable


def print_json(document: Any) -> None:
    typer.echo(json.dumps(document, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns that are empty in every row are left out. No cell is cut or wrapped, so ids can be copied."""
    from rich.cells import cell_len

    lines = [header, *([printable(cell) for cell in row] for row in rows)]
    columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
    widths = [max(map(cell_len, column)) for column in columns]
    for number, line in enumerate(zip(*columns, strict=True)):
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        typer.secho("  ".join(cells).rstrip(), bold=number == 0)


def finish(document: Any, sentence: str, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        typer.echo(sentence)
