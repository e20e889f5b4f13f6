"""Sums and dot products of item vectors picked by row number, where row -1 is no item."""

import numpy as np

from stream_rec.compiled import kernel


@kernel(fastmath=True)
def pool(vectors: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(users, views, dimensions): weighted sums, from rows (users, n) and weights (users, views, n)."""
    sums = np.zeros((len(rows), weights.shape[1], vectors.shape[1]), np.float32)
    for user in range(len(rows)):
        for age in range(rows.shape[1]):
            row = rows[user, age]
            for view in range(weights.shape[1] if row >= 0 else 0):
                weight = weights[user, view, age]
                if weight != 0:
                    for d in range(vectors.shape[1]):
                        sums[user, view, d] += weight * vectors[row, d]
    return sums


def dots(vectors: np.ndarray, rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """(users, views, n): dot products, from rows (users, n) and queries (users, views, dimensions)."""
    return _dots(vectors, rows, np.ascontiguousarray(queries))


@kernel(fastmath=True)
def _dots(vectors: np.ndarray, rows: np.ndarray, queries: np.ndarray) -> np.ndarray:
    products = np.zeros((len(rows), queries.shape[1], rows.shape[1]), np.float32)
    for user in range(len(rows)):
        for c in range(rows.shape[1]):
            row = rows[user, c]
            for view in range(queries.shape[1] if row >= 0 else 0):
                total = np.float32(0)
                for d in range(vectors.shape[1]):
                    total += queries[user, view, d] * vectors[row, d]
                products[user, view, c] = total
    return products
