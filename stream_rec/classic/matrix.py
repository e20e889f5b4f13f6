"""Profiles as a sparse matrix."""

import numpy as np
from numba import njit
from scipy.sparse import csr_matrix

from stream_rec.signals.records import BOT, Profiles
from stream_rec.signals.weights import SignalTable, digest


def strengths(history: Profiles, table: SignalTable) -> tuple[np.ndarray, csr_matrix]:
    """Sorted item keys, and a users x items matrix of signed strengths without what bots did."""
    items, values, starts = _cells(history.records, history.starts, table)
    keys, columns = np.unique(items, return_inverse=True)
    return keys, csr_matrix((values, columns, starts), shape=(len(history), len(keys)))


@njit(cache=True)
def _cells(records: np.ndarray, starts: np.ndarray, table: SignalTable) -> tuple[np.ndarray, ...]:
    items, values = np.empty(len(records), np.uint64), np.empty(len(records), np.float32)
    ends, count = np.zeros(len(starts), np.int64), 0
    for user in range(len(starts) - 1):
        own = records[starts[user] : starts[user + 1]]
        for row in digest(own[own["flags"] & BOT == 0], table):
            if row["strength"] != 0:
                items[count], values[count] = row["item"], row["strength"]
                count += 1
        ends[user + 1] = count
    return items[:count], values[:count], ends
