"""`export-lists`."""

import gc
import os
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stream_rec.cli.connecting import connect_for_long
from stream_rec.cli.forks import in_forks
from stream_rec.cli.list_options import Count, FeedName, Filter, Parameters, parameter_pairs
from stream_rec.cli.options import AsJson, Config, DataDir
from stream_rec.cli.output import finish
from stream_rec.cli.progress import progress
from stream_rec.conditions.parser import parse
from stream_rec.conditions.tokens import BadCondition
from stream_rec.engine.query import Query
from stream_rec.errors import StreamRecError
from stream_rec.feed_names import PERSONAL

if TYPE_CHECKING:
    import polars as pl

    from stream_rec.engine.feeds.feed import Feed
    from stream_rec.live.all_lists import ListPage

_FEW_LISTS = 10_000  # up to here, a second process saves less than it takes to start

Workers = Annotated[
    int | None, typer.Option(min=1, max=64, help="Processes that rank.", show_default="2, or 1 for few lists")
]


def export_lists(
    file: Annotated[Path, typer.Argument(help="Its name ends in .csv, .jsonl or .parquet.")],
    feed: FeedName = None,
    k: Count = 10,
    condition: Filter = None,
    parameters: Parameters = None,
    workers: Workers = None,
    as_json: AsJson = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Write every user's list to a file, or for a feed with a seed item, every item's."""
    from threadpoolctl import threadpool_limits

    from stream_rec.cli.table_files import write_table
    from stream_rec.engine.feeds.feed import Feeds
    from stream_rec.live.all_lists import AllLists, ListPage
    from stream_rec.live.follower import Follower
    from stream_rec.roles.serve.ask import check_attributes_known, check_parameters_used
    from stream_rec.roles.serve.http.parameters import parameters_in

    try:
        own_filter = parse(condition) if condition and condition.strip() else None
    except BadCondition as error:
        raise StreamRecError(f"`filter`: {error}") from None
    query = Query(k, filter=own_filter, parameters=parameters_in(parameter_pairs(parameters)))
    settings, store = connect_for_long(config, data_dir)
    feeds, totals = Feeds(settings), Counter({"lists": 0, "empty": 0, "rows": 0})
    chosen = feeds.get(feed or PERSONAL)
    in_use = [one for variant in feeds.variants for one in feeds.get(chosen.name, variant).conditions]
    check_parameters_used(query.parameters, [*in_use, *filter(None, [query.filter])])

    def pieces() -> "Iterator[pl.DataFrame]":
        yield _table(chosen, ListPage())
        gauge("Loading the model")
        follower = Follower(settings, store)
        check_attributes_known(query.filter, follower.engine.catalogue)
        gc.freeze()  # or each collection would go through the whole catalogue, and a fork copy it
        lists = AllLists(settings, store, follower, chosen.name, query)
        total = len(lists)
        count = workers or (2 if total > _FEW_LISTS and (os.cpu_count() or 1) > 1 else 1)
        for page in in_forks(partial(lists.pages, shares=count), count):
            yield (table := _table(chosen, page))
            listed = sum(bool(listing.items) for listing in page.listings)
            totals.update(lists=listed, empty=len(page.listings) - listed, rows=len(table))
            gauge.step("Ranking", totals["lists"] + totals["empty"], total)

    # A scheduler's timeout ends it with this signal, and the unfinished file must go then too.
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with threadpool_limits(1), progress("Ranking") as gauge:
            write_table(file, pieces())
    finally:
        signal.signal(signal.SIGTERM, usual)
    empty = f" Another {totals['empty']:,} were empty." if totals["empty"] else ""
    finish(totals, f"Wrote {totals['lists']:,} lists to {file}, in {totals['rows']:,} rows.{empty}", as_json)


def _table(feed: "Feed", page: "ListPage") -> "pl.DataFrame":
    """A row for each listed item."""
    import numpy as np
    import polars as pl

    listings = page.listings
    lengths = np.array([len(listing.items) for listing in listings], np.int64)
    owners = np.repeat(np.arange(len(listings)), lengths)

    def of_lists(texts: Any) -> pl.Series:
        return pl.Series(list(texts), dtype=pl.String).gather(owners)

    def of_items(parts: Any, kind: Any) -> pl.Series:
        return pl.Series(list(chain.from_iterable(parts)), dtype=kind)

    usual = "newest" if feed.source == "newest" else None
    columns = {
        "seed" if feed.seeded else "user_id": of_lists(page.owners),
        "place": np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners] + 1,
        "item_id": of_items((one.items for one in listings), pl.String),
        "score": of_items((one.scores for one in listings), pl.Float64).round_sig_figs(4),
        "source": of_lists(usual or ("personal" if one.personal else "trending") for one in listings),
        "list_id": of_lists(page.list_ids),
    }
    if feed.source == "because":
        columns["seed"] = of_lists(one.seed for one in listings)
    if feed.source == "continue":
        columns["progress"] = of_items(
            (one.progress or [None] * len(one.items) for one in listings), pl.Float64
        )
    return pl.DataFrame(columns)
