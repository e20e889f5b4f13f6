"""Profiles as a sparse matrix in which every user keeps their row."""

import numpy as np
from scipy.sparse import csr_matrix

from stream_rec.signals.batches import digest_all
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable


def strengths(history: Profiles, table: SignalTable) -> tuple[np.ndarray, csr_matrix]:
    """Sorted item keys, and a users x items matrix of signed strengths. The row of a bot is empty."""
    rows, starts = digest_all(history.records, history.starts, table)
    human = np.repeat(history.headers["bot_until"] == 0, np.diff(starts))
    cells = np.flatnonzero(human & (rows["strength"] != 0))
    keys, columns = np.unique(rows["item"][cells], return_inverse=True)
    compressed = rows["strength"][cells], columns, np.searchsorted(cells, starts)
    return keys, csr_matrix(compressed, shape=(len(history), len(keys)))
