"""Matrix factorization of a users x items matrix, by four methods with one result type.

Only the item side is kept. A user is folded in from their own row, so a new one never waits for a refit.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.vectors import als
from stream_rec.engine.vectors.fold_in import fold_in
from stream_rec.settings.training import Method
from stream_rec.threads import ONE_CORE, Cores

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

ALS_SWEEPS = 10
SGD_EPOCHS = 30
SGD_RATE = 0.01
SGD_RIDGE = 0.06
_BIAS, _FIRST_FACTOR = 0, 1  # columns of the vectors while sgd fits them


class _Observed(NamedTuple):
    """The cells of a matrix that have a value."""

    users: np.ndarray
    items: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Factorization:
    """`vectors` is (items, factors). `biases` is (items,): learned for sgd, the column means for pca."""

    method: Method
    vectors: np.ndarray
    biases: np.ndarray
    mean: float = 0.0

    @cached_property
    def gram(self) -> np.ndarray:
        return self.vectors.T @ self.vectors

    def scores(self, items: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Predict one user's whole row from its non-zero columns `items` and their `values`."""
        seen = self.vectors[items].astype(np.float64)
        if self.method == "als":
            confidence = 1 + als.CONFIDENCE * np.abs(values)
            gram = self.gram + (seen.T * (confidence - 1)) @ seen
            return self.vectors @ fold_in(gram, als.RIDGE, seen.T @ (confidence * (values > 0)))
        if self.method == "sgd":
            design = np.column_stack([seen, np.ones(len(seen))])
            residuals = values - self.mean - self.biases[items]
            user = fold_in(design.T @ design, 1 + SGD_RIDGE * len(seen), design.T @ residuals)
            return self.mean + self.biases + self.vectors @ user[:-1] + user[-1]
        return self.biases + self.vectors @ (values @ seen - self.biases @ self.vectors)


def factorize(method: Method, matrix: "csr_matrix", factors: int, cores: Cores = ONE_CORE) -> Factorization:
    """Fit item vectors of exactly `factors` columns. The same input gives the same result.

    Only ALS uses more than one core, or needs no vector in memory for every user.
    """
    matrix = matrix.astype(np.float32, copy=False)
    if method == "als":
        start = 0.01 * np.random.default_rng(0).random((matrix.shape[1], factors), np.float32)
        vectors = als.improved(start, matrix, ALS_SWEEPS, cores)
        return Factorization("als", vectors, np.zeros(len(vectors), np.float32))
    if method == "sgd":
        return _sgd(matrix, factors)
    return _svd(matrix, factors, method)


def _sgd(matrix: "csr_matrix", factors: int) -> Factorization:
    """Koren, Bell and Volinsky (2009): value = mean + user bias + item bias + p.q, on observed cells."""
    random = np.random.default_rng(0)
    cells = matrix.tocoo()
    order = random.permutation(cells.nnz)
    mean = float(cells.data.mean())
    users, items = (0.02 * random.standard_normal((n, factors + 1), np.float32) for n in matrix.shape)
    _descend(
        _Observed(cells.row[order], cells.col[order], cells.data[order] - np.float32(mean)), users, items
    )
    return Factorization("sgd", items[:, _FIRST_FACTOR:].copy(), items[:, _BIAS].copy(), mean)


@kernel(fastmath=True, nogil=True)
def _descend(observed: _Observed, users: np.ndarray, items: np.ndarray) -> None:
    """Fit `users` and `items`, each of (count, 1 + factors), in place, taking the cells in their order."""
    rows, columns, values = observed
    rate, ridge = np.float32(SGD_RATE), np.float32(SGD_RIDGE)
    for _ in range(SGD_EPOCHS):
        for cell in range(len(values)):
            p, q = users[rows[cell]], items[columns[cell]]
            error = values[cell] - p[_BIAS] - q[_BIAS]
            for f in range(_FIRST_FACTOR, len(p)):
                error -= p[f] * q[f]
            p[_BIAS] += rate * (error - ridge * p[_BIAS])
            q[_BIAS] += rate * (error - ridge * q[_BIAS])
            for f in range(_FIRST_FACTOR, len(p)):
                before = p[f]
                p[f] += rate * (error * q[f] - ridge * before)
                q[f] += rate * (error * before - ridge * q[f])


def _svd(matrix: "csr_matrix", factors: int, method: Method) -> Factorization:
    """The leading right singular vectors (Cremonesi et al., 2010), of the centred matrix for pca."""
    from sklearn.decomposition import PCA
    from sklearn.utils.extmath import randomized_svd

    vectors = np.zeros((matrix.shape[1], factors), np.float32)
    biases = np.zeros(matrix.shape[1], np.float32)
    # At full rank the fit would give back its input and recommend nothing.
    rank = min(factors, min(matrix.shape) // 4 + 1, min(matrix.shape) - 1)
    if rank > 0 and method == "svd":
        vectors[:, :rank] = randomized_svd(matrix, rank, random_state=0)[2].T
    elif rank > 0:
        biases[:] = np.asarray(matrix.mean(axis=0)).ravel()
        if (matrix.max(axis=0) != matrix.min(axis=0)).nnz:  # ARPACK cannot start on identical rows
            vectors[:, :rank] = PCA(rank, svd_solver="arpack", random_state=0).fit(matrix).components_.T
    return Factorization(method, vectors, biases)
