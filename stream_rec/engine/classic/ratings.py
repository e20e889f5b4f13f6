"""Rating prediction. Unlike a list, it looks at observed cells only: an absent rating is unknown, not 0."""

import numpy as np
from scipy.sparse import csr_matrix

from stream_rec.compiled import kernel
from stream_rec.engine.classic.collaborative import NEIGHBOURS
from stream_rec.engine.vectors.factorization import factorize

Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]  # a CSR matrix's indptr, indices and data


def predict_ratings(
    name: str, ratings: csr_matrix, users: np.ndarray, items: np.ndarray, factors: int
) -> np.ndarray:
    """What one of RATING_MODELS expects in the cells (`users`, `items`) of `ratings`, which are above 0."""
    if name == "sgd":
        return _by_factors(ratings, users, items, factors)
    if name.startswith("item"):
        ratings, users, items = ratings.T.tocsr(), items, users
    counts = ratings.getnnz(axis=1)
    means = np.where(
        counts > 0, ratings @ np.ones(ratings.shape[1]) / np.maximum(counts, 1), ratings.data.mean()
    )
    rows, columns = ((m.indptr, m.indices, m.data) for m in (ratings, ratings.tocsc()))
    return _by_neighbours(rows, columns, means, users, items, name.endswith("pearson"))


def _by_factors(ratings: csr_matrix, users: np.ndarray, items: np.ndarray, factors: int) -> np.ndarray:
    model = factorize("sgd", ratings, factors)
    predicted = np.empty(len(users))
    order = np.argsort(users)
    for cells in np.split(order, np.flatnonzero(np.diff(users[order])) + 1):
        row = ratings[users[cells[0]]]
        predicted[cells] = model.scores(row.indices, row.data)[items[cells]]
    return predicted


@kernel
def _by_neighbours(
    rows: Compressed,
    columns: Compressed,
    means: np.ndarray,
    asked_rows: np.ndarray,
    asked_columns: np.ndarray,
    centred: bool,
) -> np.ndarray:
    """mean(u) + sum s(u, v) (r(v, i) - mean(v)) / sum s(u, v), over the nearest v that rated i, s > 0."""
    starts, raters, ratings = columns
    predicted = means[asked_rows]
    current, similarities = -1, np.zeros(len(means))
    for cell in np.argsort(asked_rows):
        if asked_rows[cell] != current:
            current = asked_rows[cell]
            similarities = _similarities(rows, columns, current, centred)
        low, high = starts[asked_columns[cell]], starts[asked_columns[cell] + 1]
        total = weight = 0.0
        for at in low + np.argsort(-similarities[raters[low:high]], kind="mergesort")[:NEIGHBOURS]:
            similarity = max(similarities[raters[at]], 0.0)
            total += similarity * (ratings[at] - means[raters[at]])
            weight += similarity
        if weight > 0:
            predicted[cell] += total / weight
    return predicted


@kernel
def _similarities(rows: Compressed, columns: Compressed, row: int, centred: bool) -> np.ndarray:
    """Cosine, or Pearson if `centred`, of one row with each other, over the columns that both have."""
    sums = np.zeros((len(rows[0]) - 1, 6))
    for own in range(rows[0][row], rows[0][row + 1]):
        column, x = rows[1][own], rows[2][own]
        for at in range(columns[0][column], columns[0][column + 1]):
            other, y = sums[columns[1][at]], columns[2][at]
            for moment, term in enumerate((1.0, x, y, x * x, y * y, x * y)):
                other[moment] += term
    n, x, y, xx, yy, xy = sums.T
    if centred:
        xx, yy, xy = n * xx - x * x, n * yy - y * y, n * xy - x * y
    return np.where(xx * yy > 1e-12, xy / np.sqrt(np.maximum(xx * yy, 1e-12)), 0.0)
