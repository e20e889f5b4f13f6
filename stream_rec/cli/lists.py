"""`recommend`, `similar` and `trending`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from stream_rec.cli.list_options import Count, FeedName, Filter, Parameters, parameter_pairs
from stream_rec.cli.list_sources import fetch
from stream_rec.cli.options import AsJson, Config, DataDir, checked_id
from stream_rec.cli.output import print_json, print_table
from stream_rec.cli.printable import printable

Tags = Annotated[list[str] | None, typer.Option("--tag", help="Keep items with this tag. Repeatable.")]
AllTags = Annotated[bool, typer.Option("--all-tags", help="Need every tag, and not just one.")]
Exclude = Annotated[list[str] | None, typer.Option(metavar="ITEM", help="Leave this item out. Repeatable.")]
Explain = Annotated[bool, typer.Option("--explain", help="Give each item's reasons.")]
User = Annotated[
    str | None,
    typer.Option(
        metavar="ID",
        help="Apply the filters for this user, and leave out what they have had.",
        callback=lambda user: None if user is None else checked_id(user),
    ),
]


def recommend(
    user: Annotated[str, typer.Argument(help="The user's id.", callback=checked_id)],
    k: Count = 10,
    model: Annotated[
        str | None, typer.Option(help="One scorer, or a classic method such as item-knn.")
    ] = None,
    diversity: Annotated[float | None, typer.Option(min=0, max=1, help="From 0 to 1.")] = None,
    feed: FeedName = None,
    condition: Filter = None,
    parameters: Parameters = None,
    tags: Tags = None,
    all_tags: AllTags = False,
    exclude: Exclude = None,
    explain: Explain = False,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Show a user's list."""
    asked = _shared(k, tags, all_tags, exclude, explain) | _rules(user, feed, condition, parameters)
    _show("recommendations", asked | {"model": model, "diversity": diversity}, as_json, config, data_dir)


def similar(
    items: Annotated[
        list[str],
        typer.Argument(
            help="The item's id, or with --feed several, such as a cart.",
            callback=lambda items: list(map(checked_id, items)),
        ),
    ],
    k: Count = 10,
    user: User = None,
    feed: FeedName = None,
    condition: Filter = None,
    parameters: Parameters = None,
    tags: Tags = None,
    all_tags: AllTags = False,
    exclude: Exclude = None,
    explain: Explain = False,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Show the items most like this one."""
    asked = _shared(k, tags, all_tags, exclude, explain) | _rules(user, feed, condition, parameters)
    if len(items) == 1:
        return _show("similar-items", asked | {"item_id": items[0]}, as_json, config, data_dir)
    if not feed:
        raise typer.BadParameter("several items need a --feed")
    _show("recommendations", asked | {"item_id": items}, as_json, config, data_dir)


def trending(
    k: Count = 10,
    user: User = None,
    feed: FeedName = None,
    condition: Filter = None,
    parameters: Parameters = None,
    tags: Tags = None,
    all_tags: AllTags = False,
    exclude: Exclude = None,
    explain: Explain = False,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Show what is trending."""
    asked = _shared(k, tags, all_tags, exclude, explain) | _rules(user, feed, condition, parameters)
    _show("trending", asked, as_json, config, data_dir)


def _rules(
    user: str | None, feed: str | None, condition: str | None, parameters: list[str] | None
) -> dict[str, Any]:
    return {"user_id": user, "feed": feed, "filter": condition, "param": parameter_pairs(parameters) or None}


def _shared(
    k: int, tags: list[str] | None, all_tags: bool, exclude: list[str] | None, explain: bool
) -> dict[str, Any]:
    mode = "all" if all_tags else None
    return {
        "k": k,
        "tag": tags or None,
        "tag_mode": mode,
        "exclude": exclude or None,
        "explain": explain or None,
    }


def _show(
    route: str, parameters: dict[str, Any], as_json: bool, config: Path | None, data_dir: Path | None
) -> None:
    given = {name: value for name, value in parameters.items() if value is not None}
    answer = fetch(route, given, config, data_dir)
    if as_json:
        return print_json(answer)
    if not answer["items"]:
        return typer.echo("No items to show.")
    if answer["source"] == "trending" and route != "trending" and "feed" not in given:
        typer.echo("There is nothing to go on for this id, so this is what is trending.", err=True)
    if answer.get("seed"):
        typer.echo(f"Because of {printable(answer['seed'])}:", err=True)
    rows = (
        (
            str(n),
            item["item_id"],
            f"{item['score']:.3g}",
            "" if item.get("progress") is None else f"{item['progress']:.0%}",
            item.get("title", ""),
            "; ".join(item.get("reasons", ())),
        )
        for n, item in enumerate(answer["items"], 1)
    )
    print_table(("#", "item", "score", "watched", "title", "why"), rows)
