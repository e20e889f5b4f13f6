"""The options of the commands that make lists."""

from typing import Annotated

import typer

from stream_rec.engine.query import MAX_DEPTH

Count = Annotated[int, typer.Option("--k", "-k", min=1, max=MAX_DEPTH, help="How many items.")]
FeedName = Annotated[
    str | None, typer.Option("--feed", metavar="NAME", help="A feed, in place of the built-in list.")
]
Filter = Annotated[
    str | None,
    typer.Option("--filter", metavar="CONDITION", help='Keep the items that meet it: "price < 5".'),
]
Parameters = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="NAME=VALUE", help="The value of :NAME in a condition. Repeatable."),
]


def parameter_pairs(given: list[str] | None) -> list[tuple[str, str]]:
    """The `--param` options as HTTP's query has them."""
    if any("=" not in one[1:] for one in given or ()):
        raise typer.BadParameter("write it as NAME=VALUE", param_hint="--param")
    return [(f"param.{name}", value) for name, _, value in (one.partition("=") for one in given or ())]
