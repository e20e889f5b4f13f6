"""The part of the history that the item vectors are fitted on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from stream_rec.engine.state.table import ItemTable
from stream_rec.engine.vectors.sequence import Sequences
from stream_rec.settings import Settings
from stream_rec.signals.batches import digest_all
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

MAX_ITEMS = 200_000  # the most used get vectors, which bounds the size of a model


@dataclass
class Interactions:
    keys: np.ndarray  # ascending; column i of `matrix`, and item i in `sequences`
    matrix: "csr_matrix"  # users x items, of signed strengths
    sequences: Sequences  # the liked items alone


def gather(history: Profiles, settings: Settings) -> Interactions:
    """Leaves out users who were ever flagged as bots, then users and items with too few likes."""
    from scipy.sparse import csr_matrix

    training = settings.training
    rows, starts = digest_all(history.records, history.starts, SignalTable.of(settings.signals))
    users = np.repeat(np.arange(len(history), dtype=np.int32), np.diff(starts))
    liked = rows["strength"] > 0
    likes = np.bincount(users[liked], minlength=len(history))
    kept = ((likes >= training.min_user_events) & (history.headers["bot_until"] == 0))[users]

    table = ItemTable()
    slots = table.add(rows["item"])
    fans = np.bincount(slots[kept & liked], minlength=table.size)
    chosen = np.argsort(-fans, kind="stable")[:MAX_ITEMS]
    chosen = chosen[fans[chosen] >= training.min_item_events]
    chosen = chosen[np.argsort(table.keys[chosen])]
    columns = np.full(table.size, -1, np.int32)
    columns[chosen] = np.arange(len(chosen))
    items = columns[slots]
    kept &= (items >= 0) & (rows["strength"] != 0)

    ends = np.unique(np.searchsorted(np.flatnonzero(kept), starts))
    matrix = csr_matrix((rows["strength"][kept], items[kept], ends), shape=(len(ends) - 1, len(chosen)))
    kept &= liked
    users = users[kept]
    seconds = history.records["second"][history.starts[users] + rows["first"][kept]].astype(np.int64)
    firsts = np.searchsorted(np.flatnonzero(kept), starts).astype(np.int32)[users]
    return Interactions(table.keys[chosen], matrix, Sequences(items[kept], seconds, firsts))
