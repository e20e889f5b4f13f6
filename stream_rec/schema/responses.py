"""The names of the click-through totals, which ingest writes and the monitor reads."""

from collections.abc import Iterable
from typing import Literal

from stream_rec.feed_names import BUILT_IN_SOURCES

MEASURES = ("impressions", "clicks", "completions", "skips")
RATES = {
    "ctr": ("clicks", "impressions"),
    "completion_rate": ("completions", "clicks"),
    "skip_rate": ("skips", "impressions"),
}

# Every response is counted twice: by its position, and by its user's group. Only the second is kept by feed.
Axis = Literal["p", "g"]


def counted_feeds(configured: Iterable[str]) -> set[str]:
    """The names that have totals of their own: those of the built-in lists, and of the feeds that exist."""
    return {*BUILT_IN_SOURCES, *configured}


def total_name(variant: str, axis: Axis, number: int, measure: str, feed: str = "") -> str:
    return f"{variant}|{axis}{number}|{measure}" + (feed and f"|{feed}")


def read_total_name(name: str) -> tuple[str, str, int, str, str]:
    """The arguments of `total_name`."""
    variant, cell, measure, *feed = name.split("|")
    return variant, cell[0], int(cell[1:]), measure, "".join(feed)
