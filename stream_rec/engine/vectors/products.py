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
    columns = np.zeros(rows.shape[1] + 3, np.uint32)  # of the rows that are not -1, and the first again
    for user in range(len(rows)):
        count = 0
        for c in range(rows.shape[1]):
            columns[count] = c
            count += rows[user, c] >= 0
        columns[count : count + 3] = columns[0]
        for view in range(sums.shape[1]):
            if not sums[user, view].any():  # many users have disliked nothing
                continue
            # Four rows at a time, since the processor would otherwise wait for each addition to finish.
            for at in range(0, count, 4):
                c0, c1, c2, c3 = columns[at], columns[at + 1], columns[at + 2], columns[at + 3]
                r0, r1 = np.uint32(rows[user, c0]), np.uint32(rows[user, c1])
                r2, r3 = np.uint32(rows[user, c2]), np.uint32(rows[user, c3])
                t0 = t1 = t2 = t3 = np.float32(0)
                for d in range(vectors.shape[1]):
                    factor = sums[user, view, d]
                    t0 += factor * vectors[r0, d]
                    t1 += factor * vectors[r1, d]
                    t2 += factor * vectors[r2, d]
                    t3 += factor * vectors[r3, d]
                products[user, view, c0], products[user, view, c1] = t0, t1
                products[user, view, c2], products[user, view, c3] = t2, t3
    return products
