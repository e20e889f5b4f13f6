"""`recommend`, `similar` and `trending`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from stream_rec.cli.list_sources import fetch
from stream_rec.cli.options import AsJson, Config, DataDir, checked_id
from stream_rec.cli.output import print_json, print_table
from stream_rec.engine.query import MAX_DEPTH

Count = Annotated[int, typer.Option("--k", "-k", min=1, max=MAX_DEPTH, help="How many items.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", help="Keep items with this tag. Repeatable.")]
AllTags = Annotated[bool, typer.Option("--all-tags", help="Need every tag, and not just one.")]
Exclude = Annotated[list[str] | None, typer.Option(metavar="ITEM", help="Leave this item out. Repeatable.")]
Explain = Annotated[bool, typer.Option("--explain", help="Give each item's reasons.")]


def recommend(
    user: Annotated[str, typer.Argument(help="The user's id.", callback=checked_id)],
    k: Count = 10,
    model: Annotated[
        str | None, typer.Option(help="One scorer, or a classic method such as item-knn.")
    ] = None,
    diversity: Annotated[float | None, typer.Option(min=0, max=1, help="From 0 to 1.")] = None,
    tags: Tags = None,
    all_tags: AllTags = False,
    exclude: Exclude = None,
    explain: Explain = False,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Show a user's list."""
    parameters = {"user_id": user, "model": model, "diversity": diversity}
    _show(
        "recommendations",
        parameters | _shared(k, tags, all_tags, exclude, explain),
        as_json,
        config,
        data_dir,
    )


def similar(
    item: Annotated[str, typer.Argument(help="The item's id.", callback=checked_id)],
    k: Count = 10,
    tags: Tags = None,
    all_tags: AllTags = False,
    exclude: Exclude = None,
    explain: Explain = False,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Show the items most like this one."""
    parameters = {"item_id": item} | _shared(k, tags, all_tags, exclude, explain)
    _show("similar-items", parameters, as_json, config, data_dir)


def trending(
    k: Count = 10,
    tags: Tags = None,
    all_tags: AllTags = False,
    exclude: Exclude = None,
    explain: Explain = False,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Show what is trending."""
    _show("trending", _shared(k, tags, all_tags, exclude, explain), as_json, config, data_dir)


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
    if answer["source"] == "trending" and route != "trending":
        typer.echo("There is nothing to go on for this id, so this is what is trending.", err=True)
    rows = (
        (
            str(n),
            item["item_id"],
            f"{item['score']:.3g}",
            item.get("title", ""),
            "; ".join(item.get("reasons", ())),
        )
        for n, item in enumerate(answer["items"], 1)
    )
    print_table(("#", "item", "score", "title", "why"), rows)
