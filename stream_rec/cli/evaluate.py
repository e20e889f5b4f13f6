"""`stream-rec evaluate`: compare models on a log, with no server."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_rec.cli.feed_trial import FeedTrial
from stream_rec.cli.options import AsJson, Config, DataDir
from stream_rec.cli.read_options import pairs_of, read_catalogue, read_log, with_read_options
from stream_rec.errors import StreamRecError
from stream_rec.evaluation.plan import MAX_CART, Plan, Protocol
from stream_rec.settings import Settings, load_settings
from stream_rec.sources.files.options import ReadOptions

if TYPE_CHECKING:
    from stream_rec.evaluation.report import Report
    from stream_rec.schema.items import Item

MAX_K = 100


@with_read_options
def evaluate(
    files: Annotated[
        list[Path],
        typer.Argument(help="The event log's files or folders; - is standard input.", allow_dash=True),
    ],
    read_options: ReadOptions,
    items: Annotated[Path | None, typer.Option(help="A catalogue, for the models that use content.")] = None,
    item_column: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=HEADER", help="As --column, for the catalogue.")
    ] = None,
    protocol: Annotated[
        Protocol, typer.Option(metavar="NAME", help=f"What is held back: {', '.join(Protocol)}.")
    ] = Plan.protocol,
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A model to compare, or 'all'. Repeatable.",
            show_default="the hybrid and its scorers",
        ),
    ] = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A ranking setting to try. Repeatable.")
    ] = None,
    feed: Annotated[
        str | None, typer.Option(metavar="NAME", help="Judge this feed of the settings, with its rules.")
    ] = None,
    users: Annotated[
        Path | None, typer.Option(help="For --feed: a table of user_id and the users' attributes.")
    ] = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="For --feed: the value of :NAME.")
    ] = None,
    cart: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=MAX_CART,
            help="For a `together` feed: how many items of an order are given. 1 is a product page.",
            show_default="any number",
        ),
    ] = None,
    k: Annotated[int, typer.Option("--k", "-k", min=1, max=MAX_K, help="The length of a list.")] = Plan.k,
    test_share: Annotated[
        float | None,
        typer.Option(min=0.001, max=0.9, help="The share held back.", show_default="0.1; 0.2 in a holdout"),
    ] = None,
    targets: Annotated[
        int | None,
        typer.Option(min=1, help="The most lists asked of a model.", show_default="6000 in a replay; 20000"),
    ] = None,
    refits: Annotated[int, typer.Option(min=1, max=1000, help="Fits during a replay's test.")] = Plan.refits,
    min_user_items: Annotated[int, typer.Option(min=1, help="Drop users with fewer items.")] = 1,
    min_item_users: Annotated[int, typer.Option(min=1, help="Drop items with fewer users.")] = 1,
    seed: Annotated[int, typer.Option(min=0, help="For sampling and the random holdout.")] = Plan.seed,
    html: Annotated[Path | None, typer.Option(dir_okay=False, help="Also write a page with plots.")] = None,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Compare models offline on a log. Needs no server."""
    plan = Plan(
        protocol,
        model or (),
        vary or (),
        k,
        test_share,
        targets,
        refits,
        min_user_items,
        min_item_users,
        seed,
        cart,
    )
    settings = load_settings(config, data_dir, discover=False)
    plan.contenders(settings.ranking, items is not None)  # a misspelt name should not wait for the file
    trial = FeedTrial.of(feed, users, param, settings, plan, read_options, items is not None)
    if html and not html.parent.is_dir():
        raise StreamRecError(f"Cannot write {html}: there is no such folder.")
    item_options = read_options.for_catalogue(pairs_of(item_column))
    catalogue = read_catalogue(items, settings, item_options).catalogue() if items else []
    report = _run(files, read_options, catalogue, settings, plan, trial)
    if as_json:
        typer.echo(json.dumps(report.as_json(), indent=2))
    else:
        _print(report)
    if html:
        from stream_rec.evaluation.page import render

        try:
            html.write_text(render(report, f"Evaluation of {files[0].name}"), "utf-8", "replace")
        except OSError as error:
            raise StreamRecError(f"Cannot write {html}: {error.strerror}.") from error


def _run(
    files: list[Path],
    options: ReadOptions,
    catalogue: list["Item"],
    settings: Settings,
    plan: Plan,
    trial: FeedTrial | None,
) -> "Report":
    from rich.console import Console
    from rich.progress import Progress

    from stream_rec.evaluation import run
    from stream_rec.evaluation.history import History

    log = read_log(files, settings, options, offline=True)
    history = History.of(log.batch, settings)
    evaluation = trial.evaluation(log.batch.users) if trial else run.evaluate
    del log

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Preparing", total=1)
        return evaluation(
            history,
            catalogue,
            settings,
            plan,
            progress=lambda doing, done: bar.update(task, description=doing, completed=done),
        )


def _print(report: "Report") -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 160
    console.print(report.summary())
    for title, header, rows in report.tables():
        table = Table(
            title=title,
            title_justify="left",
            box=SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            collapse_padding=True,
        )
        for position, heading in enumerate(header):
            table.add_column(heading, justify="right" if position else "left", overflow="fold")
        for row in rows:
            table.add_row(*row)
        console.print()
        console.print(table)
