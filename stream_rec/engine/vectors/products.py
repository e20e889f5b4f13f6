"""Sums and dot products of item vectors picked by row number, where row -1 is no item."""

import numpy as np

from stream_rec.compiled import kernel


@kernel(fastmath=True)
def weighted_sums(vectors: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(users, views, dimensions): weighted sums, from rows (users, n) and weights (users, views, n)."""
    sums = np.zeros((len(rows), weights.shape[1], vectors.shape[1]), np.float32)
    for user in range(len(rows)):
        for age in range(rows.shape[1]):
            row = rows[user, age]
            if row < 0:
                continue
            for view in range(weights.shape[1]):
                weight = weights[user, view, age]
                if weight != 0:
                    for d in range(vectors.shape[1]):
                        sums[user, view, d] += weight * vectors[row, d]
    return sums


@kernel(fastmath=True)
def dots(vectors: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """(users, views, n): dot products, from rows (users, n) and sums (users, views, dimensions)."""
    products = np.zeros((len(rows), sums.shape[1], rows.shape[1]), np.float32)
    wanted = np.empty(sums.shape[1], np.bool_)
    for user in range(len(rows)):
        for view in range(len(wanted)):
            wanted[view] = sums[user, view].any()  # many users have disliked nothing
        for c in range(rows.shape[1]):
            row = rows[user, c]
            if row < 0:
                continue
            for view in range(sums.shape[1]):
                if not wanted[view]:
                    continue
                total = np.float32(0)
                for d in range(vectors.shape[1]):
                    total += sums[user, view, d] * vectors[row, d]
                products[user, view, c] = total
    return products
