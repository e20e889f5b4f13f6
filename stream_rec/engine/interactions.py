"""The history as a users x items matrix, for the scorers' fits and for the classic methods."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_rec.engine.state.table import ItemTable
from stream_rec.engine.vectors.sequence import Sequences
from stream_rec.settings import Settings
from stream_rec.signals.batches import digest_all
from stream_rec.signals.bots import without_bots
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

MAX_FITTED_ITEMS = 200_000  # the most used get vectors, which bounds the size of a model


@dataclass
class Interactions:
    keys: np.ndarray  # ascending; column i of `matrix`, and item i in `sequences`
    matrix: "csr_matrix"  # users x items, of signed strengths
    sequences: Sequences  # the items that each user liked or turned down


class _Cells(NamedTuple):
    """One for each user and each item in their profile, user after user."""

    rows: np.ndarray  # DIGEST
    starts: np.ndarray  # where each user's begin
    counted: np.ndarray  # flags those that a fit may use: with a strength

    @classmethod
    def of(cls, history: Profiles, signals: SignalTable) -> "_Cells":
        rows, starts = digest_all(history.records, history.starts, signals)
        return cls(rows, starts, rows["strength"] != 0)

    def matrix(self, kept: np.ndarray, columns: np.ndarray, width: int) -> "csr_matrix":
        """A row for every user, with the cells flagged in `kept`, for which `columns` gives the columns."""
        from scipy.sparse import csr_matrix

        ends = np.searchsorted(np.flatnonzero(kept), self.starts)
        return csr_matrix((self.rows["strength"][kept], columns, ends), shape=(len(ends) - 1, width))


def strengths(history: Profiles, signals: SignalTable) -> tuple[np.ndarray, "csr_matrix"]:
    """Ascending item keys, and the signed strengths of all users on them. The row of a bot is empty."""
    cells = _Cells.of(without_bots(history), signals)
    keys, columns = np.unique(cells.rows["item"][cells.counted], return_inverse=True)
    return keys, cells.matrix(cells.counted, columns, len(keys))


def gather(history: Profiles, settings: Settings) -> Interactions:
    """Leaves out bots, then users and items with too few likes."""
    training, history = settings.training, without_bots(history)
    rows, starts, counted = cells = _Cells.of(history, SignalTable.of(settings.signals))
    users = np.repeat(np.arange(len(history), dtype=np.int32), np.diff(starts))
    liked = rows["strength"] > 0
    likes = np.bincount(users[liked], minlength=len(history))
    kept = counted & (likes >= training.min_user_events)[users]

    table = ItemTable()
    slots = table.add(rows["item"])
    fans = np.bincount(slots[kept & liked], minlength=table.size)
    chosen = np.argsort(-fans, kind="stable")[:MAX_FITTED_ITEMS]
    chosen = chosen[fans[chosen] >= training.min_item_events]
    chosen = chosen[np.argsort(table.keys[chosen])]
    columns = np.full(table.size, -1, np.int32)
    columns[chosen] = np.arange(len(chosen))
    items = columns[slots]
    kept &= items >= 0

    matrix = cells.matrix(kept, items[kept], len(chosen))
    matrix = matrix[np.diff(matrix.indptr) > 0]
    # A user who liked too little for the factors still shows which items are met after which.
    active = np.bincount(users[counted], minlength=len(history)) >= training.min_user_events
    kept = counted & (items >= 0) & active[users]
    users = users[kept]
    seconds = history.records["second"][history.starts[users] + rows["first"][kept]].astype(np.int64)
    begins = np.searchsorted(np.flatnonzero(kept), starts).astype(np.int32)[users]
    return Interactions(table.keys[chosen], matrix, Sequences(items[kept], seconds, begins))
