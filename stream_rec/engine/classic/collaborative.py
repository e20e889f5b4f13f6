"""Nearest neighbours and factorization of the users x items matrix of signed strengths."""

from typing import cast

import numpy as np
from scipy.sparse import csr_matrix

from stream_rec.engine.classic.base import ClassicModel
from stream_rec.engine.classic.similarity import NEIGHBOURS, Neighbourhood
from stream_rec.engine.vectors.factorization import factorize
from stream_rec.schema.items import Interests
from stream_rec.settings.training import Method
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable

MAX_VOTING_ITEMS = 500
_ITEMS_AT_ONCE = 32


class ItemKnn(ClassicModel):
    """Sarwar et al. (2001): the mean, over the user's latest items, of strength x similarity.

    Each item votes for its NEIGHBOURS nearest, which are found when it is first needed and then kept.
    """

    def __init__(self, keys: np.ndarray, matrix: csr_matrix, signals: SignalTable, measure: str) -> None:
        super().__init__(keys, signals)
        self._items = matrix.T.tocsr()
        self._search = Neighbourhood(self._items, measure)
        self._found = np.zeros(len(keys), bool)
        self._neighbours = np.zeros((len(keys), NEIGHBOURS), np.int32)
        self._similarities = np.zeros((len(keys), NEIGHBOURS), np.float32)

    def _score(self, columns: np.ndarray, values: np.ndarray, interests: Interests | None) -> np.ndarray:
        columns, values = columns[-MAX_VOTING_ITEMS:], values[-MAX_VOTING_ITEMS:]
        missing = columns[~self._found[columns]]
        for start in range(0, len(missing), _ITEMS_AT_ONCE):
            self._find(missing[start : start + _ITEMS_AT_ONCE])
        votes = self._similarities[columns] * values[:, None]
        return np.bincount(self._neighbours[columns].ravel(), votes.ravel(), len(self.keys)) / len(columns)

    def _find(self, items: np.ndarray) -> None:
        nearest = self._search.nearest(self._items[items], NEIGHBOURS + 1)
        for item, (rows, similarities) in zip(items, nearest, strict=True):
            others = np.flatnonzero(rows != item)[:NEIGHBOURS]
            self._neighbours[item, : len(others)] = rows[others]
            self._similarities[item, : len(others)] = similarities[others]
            self._found[item] = True


class UserKnn(ClassicModel):
    """Resnick et al. (1994): the similarity-weighted average of the NEIGHBOURS nearest users' strengths."""

    def __init__(self, keys: np.ndarray, matrix: csr_matrix, signals: SignalTable, measure: str) -> None:
        super().__init__(keys, signals)
        self._users = matrix
        self._search = Neighbourhood(matrix, measure)

    def similar_users(self, profile: Profiles, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self._nearest(*self._known(profile), k)

    def _nearest(self, columns: np.ndarray, values: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        if not len(columns):
            return columns, values
        row = csr_matrix((values, columns, [0, len(columns)]), shape=(1, len(self.keys)))
        return next(self._search.nearest(row.astype(np.float32), k))

    def _score(self, columns: np.ndarray, values: np.ndarray, interests: Interests | None) -> np.ndarray:
        users, similarities = self._nearest(columns, values, NEIGHBOURS)
        return (similarities / similarities.sum()) @ self._users[users]


class Factors(ClassicModel):
    """One of the trainer's factorizations, with the user's whole history folded in."""

    def __init__(
        self, keys: np.ndarray, matrix: csr_matrix, signals: SignalTable, method: str, size: int
    ) -> None:
        super().__init__(keys, signals)
        self._factors = factorize(cast(Method, method), matrix, size) if matrix.nnz else None

    def _score(self, columns: np.ndarray, values: np.ndarray, interests: Interests | None) -> np.ndarray:
        assert self._factors is not None  # with nothing fitted, no item is known
        return self._factors.scores(columns, values)
