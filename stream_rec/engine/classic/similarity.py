"""The nearest rows of a sparse matrix. An absent cell counts as 0, so this works without ratings."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import xlogy

from stream_rec.engine.classic.base import best_first

_ROUNDING = 1e-6


class Neighbourhood:
    """Searches the rows of `matrix` by `cosine`, `pearson` or `llr`, touching only rows that overlap."""

    def __init__(self, matrix: csr_matrix, measure: str) -> None:
        self._measure = measure
        matrix = self._prepared(matrix)
        self._transposed = matrix.T.tocsr()
        self._sums, self._squares = _moments(matrix)

    def nearest(self, queries: csr_matrix, k: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each query, at most `k` rows and their similarities in (0, 1], best first."""
        queries = self._prepared(queries)
        products = queries @ self._transposed
        for query, (total, square) in enumerate(zip(*_moments(queries), strict=True)):
            span = slice(*products.indptr[query : query + 2])
            rows = products.indices[span]
            similarities = self._similarities(products.data[span].astype(np.float64), total, square, rows)
            best = best_first(similarities, k)
            best = best[similarities[best] > _ROUNDING]
            yield rows[best], np.minimum(similarities[best], 1)

    def _prepared(self, matrix: csr_matrix) -> csr_matrix:
        return (matrix > 0 if self._measure == "llr" else matrix).astype(np.float32)

    def _similarities(
        self, products: np.ndarray, total: float, square: float, rows: np.ndarray
    ) -> np.ndarray:
        n = self._transposed.shape[0]
        sums, squares = self._sums[rows], self._squares[rows]
        if self._measure == "llr":
            return _likelihood_similarity(products, total, sums, n)
        if self._measure == "pearson":
            products = products - total * sums / n
            square, squares = square - total**2 / n, squares - sums**2 / n
        spread = square * squares
        return np.where(spread > _ROUNDING**2, products / np.sqrt(np.maximum(spread, _ROUNDING**2)), 0)


def _moments(matrix: csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    exact, ones = matrix.astype(np.float64), np.ones(matrix.shape[1])
    return exact @ ones, exact.power(2) @ ones


def _likelihood_similarity(both: np.ndarray, first: float, second: np.ndarray, n: int) -> np.ndarray:
    """1 - 1 / (1 + G²), with Dunning's (1993) G² of the 2 x 2 table; 0 for a pair rarer than by chance."""
    cells = (both, first - both, second - both, n - first - second + both)
    margins = (first, n - first, second, n - second)
    ratio = 2 * (sum(xlogy(c, c) for c in cells) - sum(xlogy(m, m) for m in margins) + xlogy(n, n))
    return np.where(both * n > first * second, 1 - 1 / (1 + np.maximum(ratio, 0)), 0)
