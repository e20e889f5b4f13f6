"""Taking parts of a batch of profiles, and digesting a whole batch."""

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import DIGEST, SignalTable, digest


def span(profiles: Profiles, begin: int, end: int) -> Profiles:
    """Users `begin` to `end`, without a copy."""
    starts = profiles.starts[begin : end + 1]
    return Profiles(profiles.headers[begin:end], profiles.records[starts[0] : starts[-1]], starts - starts[0])


def cuts(starts: np.ndarray, size: int) -> np.ndarray:
    """The bounds of runs of users that have about equally many entries, and at most about `size`.

    User u has the entries from `starts[u]` up to `starts[u + 1]`.
    """
    marks = np.linspace(starts[0], starts[-1], (starts[-1] - starts[0]) // size + 2)[1:-1]
    return np.unique([0, *np.searchsorted(starts, marks.astype(starts.dtype)), len(starts) - 1])


def before(profiles: Profiles, positions: np.ndarray) -> Profiles:
    """For each position in `records`, its user's profile up to but without that record."""
    users = np.searchsorted(profiles.starts, positions, side="right") - 1
    picked, starts = runs(profiles.starts[users], positions)
    return Profiles(profiles.headers[users], profiles.records.take(picked), starts)


def runs(begins: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers from each of `begins` up to its end, run after run, and where each run starts."""
    starts = np.concatenate([[0], np.cumsum(ends - begins)])
    return np.arange(starts[-1]) + np.repeat(ends - starts[1:], ends - begins), starts


@kernel
def digest_all(records: np.ndarray, starts: np.ndarray, table: SignalTable) -> tuple[np.ndarray, np.ndarray]:
    """Every user's `digest`, end to end, and where each user's rows start."""
    rows, row_starts = np.empty(len(records), DIGEST), np.empty(len(starts), np.int64)
    row_starts[0] = end = 0
    for user in range(len(starts) - 1):
        for row in digest(records[starts[user] : starts[user + 1]], table):
            rows[end] = row
            end += 1
        row_starts[user + 1] = end
    return rows[:end], row_starts
