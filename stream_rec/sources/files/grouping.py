"""The order in which a large log is loaded: near to time order, but with each user's events together.

In plain time order a batch seldom has a user twice, so each event costs the reading of a whole profile, and
a load takes time in proportion to the square of its users' histories. Profiles do not depend on the order.
The shared counts do where they are full and drop what is weak or old, so recent events must still come last.
"""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from stream_rec.sources.ahead import ahead
from stream_rec.sources.files.spool import SpilledFrames

PLAIN_ROWS = 100_000  # at most this many at the end stay in time order
_SHRINKING = 4  # a period leaves this part of its rows and all later ones to the next periods
_FIRST_PASS = 5  # takes about this part of the time
_MAX_GROUPS = 2**21  # in a period. Users who share a group only wait for each other


def grouped_by_user(rows: SpilledFrames, on_progress: Callable[[int], None]) -> SpilledFrames:
    """The same rows, given in time order. Each user's keep their order.

    The log is cut into periods: its first three quarters, three quarters of the rest, and so on. Within a
    period, a user's rows wait for the last of them, so that none comes before the stream's clock has reached
    its time. `on_progress` is given the work that is done, counted in rows.
    """
    ends, rest = [], len(rows)
    while rest > PLAIN_ROWS:
        rest //= _SHRINKING
        ends.append(len(rows) - rest)
    if not ends:
        return rows
    groups = min(len(rows), _MAX_GROUPS)

    def placed(*only: str) -> Iterator[tuple[pl.DataFrame, np.ndarray, np.ndarray]]:
        """Each frame, with its rows' places in time order and their groups."""
        done = 0
        for frame in rows.frames(*only):
            places = np.arange(done, done := done + frame.height)
            users = (frame["user_id"].hash() % groups).cast(pl.Int64).to_numpy()
            yield frame, places, np.searchsorted(ends, places, "right") * groups + users

    last_places = np.zeros((len(ends) + 1) * groups, np.int64)
    for _, places, group in ahead(placed("user_id")):
        np.maximum.at(last_places, group, places)
        on_progress((places.item(-1) + 1) // _FIRST_PASS)
    grouped = SpilledFrames("turn", "place")
    for frame, places, group in ahead(placed()):
        turns = np.where(places < ends[-1], last_places[group], places)
        grouped.add(frame.with_columns(turn=turns, place=places))
        on_progress(len(grouped) + (len(rows) - len(grouped)) // _FIRST_PASS)
    return grouped
