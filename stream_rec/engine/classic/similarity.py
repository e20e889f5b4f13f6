"""The nearest rows of a sparse matrix, for lists and for predicted ratings alike."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import xlogy

from stream_rec.compiled import kernel
from stream_rec.engine.classic.base import best_first

NEIGHBOURS = 40
_ROUNDING = 1e-6


class _Sums(NamedTuple):
    """Of a row x with each other row y, over n columns: the sums of x, y, x², y² and xy."""

    n: np.ndarray | float
    x: np.ndarray | float
    y: np.ndarray
    xx: np.ndarray | float
    yy: np.ndarray
    xy: np.ndarray


_N, _X, _Y, _XX, _YY, _XY = range(len(_Sums._fields))


class _Compressed(NamedTuple):
    """A CSR matrix: row r has the columns and values from `starts[r]` up to `starts[r + 1]`."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: csr_matrix) -> "_Compressed":
        return cls(matrix.indptr, matrix.indices, matrix.data)


class Neighbourhood:
    """Searches the rows of `matrix` by `cosine`, `pearson` or `llr`, touching only rows that overlap."""

    def __init__(self, matrix: csr_matrix, measure: str) -> None:
        self._measure = measure
        matrix = self._prepared(matrix)
        self._transposed = matrix.T.tocsr()
        self._sums, self._squares = _moments(matrix)

    def nearest(self, queries: csr_matrix, k: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each query, at most `k` rows and their similarities in (0, 1], best first.

        An absent cell counts as 0, so this works without ratings.
        """
        queries, n = self._prepared(queries), self._transposed.shape[0]
        products = queries @ self._transposed
        for query, (x, xx) in enumerate(zip(*_moments(queries), strict=True)):
            span = slice(*products.indptr[query : query + 2])
            rows, xy = products.indices[span], products.data[span].astype(np.float64)
            similarities = self._similarities(_Sums(n, x, self._sums[rows], xx, self._squares[rows], xy))
            best = best_first(similarities, k)
            best = best[similarities[best] > _ROUNDING]
            yield rows[best], np.minimum(similarities[best], 1)

    def over_shared(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """One row's similarity to every row, where an absent cell is unknown: over the columns both have."""
        sums = _shared_sums(_Compressed.of(self._transposed), len(self._sums), columns, values)
        return self._similarities(_Sums(*sums.T))

    def _prepared(self, matrix: csr_matrix) -> csr_matrix:
        return (matrix > 0).astype(np.float32) if self._measure == "llr" else matrix

    def _similarities(self, sums: _Sums) -> np.ndarray:
        n, x, y, xx, yy, xy = sums
        if self._measure == "llr":
            return _likelihood_similarity(sums)
        if self._measure == "pearson":
            xx, yy, xy = n * xx - x * x, n * yy - y * y, n * xy - x * y
        spread = xx * yy
        return np.where(spread > _ROUNDING**2, xy / np.sqrt(np.maximum(spread, _ROUNDING**2)), 0)


def _moments(matrix: csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    exact, ones = matrix.astype(np.float64), np.ones(matrix.shape[1])
    return exact @ ones, exact.power(2) @ ones


def _likelihood_similarity(sums: _Sums) -> np.ndarray:
    """1 - 1 / (1 + G²), with Dunning's (1993) G² of the 2 x 2 table; 0 for a pair rarer than by chance."""
    n, first, second, both = sums.n, sums.x, sums.y, sums.xy
    cells = (both, first - both, second - both, n - first - second + both)
    margins = (first, n - first, second, n - second)
    ratio = 2 * (sum(xlogy(c, c) for c in cells) - sum(xlogy(m, m) for m in margins) + xlogy(n, n))
    return np.where(both * n > first * second, 1 - 1 / (1 + np.maximum(ratio, 0)), 0)


@kernel
def _shared_sums(transposed: _Compressed, rows: int, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(rows, fields of _Sums), for the row that has `values` (n,) in `columns` (n,)."""
    starts, holders, held = transposed
    sums = np.zeros((rows, _XY + 1))
    for own in range(len(columns)):
        x = values[own]
        for at in range(starts[columns[own]], starts[columns[own] + 1]):
            row, y = holders[at], held[at]
            sums[row, _N] += 1
            sums[row, _X] += x
            sums[row, _Y] += y
            sums[row, _XX] += x * x
            sums[row, _YY] += y * y
            sums[row, _XY] += x * y
    return sums
