"""Rating prediction. Unlike a list, it looks at observed cells only: an absent rating is unknown, not 0."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_matrix

from stream_rec.engine.classic.base import best_first
from stream_rec.engine.classic.similarity import NEIGHBOURS, Neighbourhood
from stream_rec.engine.vectors.factorization import factorize


def predict_ratings(
    name: str, ratings: csr_matrix, users: np.ndarray, items: np.ndarray, factors: int
) -> np.ndarray:
    """What one of RATING_MODELS expects in the cells (`users`, `items`) of `ratings`, which are above 0."""
    if name == "sgd":
        return _by_factors(ratings, users, items, factors)
    if name.startswith("item"):
        ratings, users, items = ratings.T.tocsr(), items, users
    return _by_neighbours(ratings, users, items, "pearson" if name.endswith("pearson") else "cosine")


def _by_factors(ratings: csr_matrix, users: np.ndarray, items: np.ndarray, factors: int) -> np.ndarray:
    model = factorize("sgd", ratings, factors)
    predicted = np.empty(len(users))
    for cells, rated, values in _asked_rows(ratings, users):
        predicted[cells] = model.scores(rated, values)[items[cells]]
    return predicted


def _by_neighbours(ratings: csr_matrix, rows: np.ndarray, columns: np.ndarray, measure: str) -> np.ndarray:
    """mean(u) + sum s(u, v) (r(v, i) - mean(v)) / sum s(u, v), over the nearest v that rated i, s > 0."""
    counts, totals = ratings.getnnz(axis=1), ratings @ np.ones(ratings.shape[1])
    means = np.where(counts > 0, totals / np.maximum(counts, 1), ratings.data.mean())
    search, by_column = Neighbourhood(ratings, measure), ratings.tocsc()
    deviations = by_column.data - means[by_column.indices]
    predicted = means[rows]
    for cells, rated, values in _asked_rows(ratings, rows):
        similarities = np.maximum(search.over_shared(rated, values), 0)
        for cell, column in zip(cells.tolist(), columns[cells].tolist(), strict=True):
            raters = slice(by_column.indptr[column], by_column.indptr[column + 1])
            weights = similarities[by_column.indices[raters]]
            nearest = best_first(weights, NEIGHBOURS)
            if total := weights[nearest].sum():
                predicted[cell] += weights[nearest] @ deviations[raters][nearest] / total
    return predicted


def _asked_rows(ratings: csr_matrix, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each distinct one of `rows`: its positions among them, and its columns and values in `ratings`."""
    order = np.argsort(rows)
    for cells in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1):
        row = ratings[rows[cells[0]]]
        yield cells, row.indices, row.data
