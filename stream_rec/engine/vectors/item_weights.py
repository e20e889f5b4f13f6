"""A linear model that predicts each item from all of a user's other items: EASE (Steck, 2019).

With X the users x items matrix and P = (X'X + ridge)^-1, item i adds -P[i, j] / P[j, j] to the score of j.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from stream_rec.compiled import kernel

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

MAX_ITEMS = 3072  # the most liked take part. The fit's time grows with the cube of this
KEPT = 256  # of each item's weights, the largest in size
RIDGE = 300.0
MAX_OWN = 300  # of a user's items, the latest that are read


@dataclass(frozen=True)
class ItemWeights:
    """Member m is the model's item `rows[m]`, and adds `weights[m, n]` to the member `towards[m, n]`."""

    rows: np.ndarray  # (members,) int32
    members: np.ndarray  # (items + 1,) int32: the reverse, or -1. The last is for an item with no row
    towards: np.ndarray  # (members, KEPT) uint16
    weights: np.ndarray  # (members, KEPT) float32

    @classmethod
    def fit(cls, matrix: "csr_matrix") -> "ItemWeights":
        """From users x items signed strengths, of which only the likes count."""
        from scipy.linalg import inv

        liked = (matrix > 0).astype(np.float32)
        rows = np.argsort(-liked.getnnz(axis=0), kind="stable")[:MAX_ITEMS].astype(np.int32)
        liked = liked[:, rows]
        gram = (liked.T @ liked).toarray()
        gram[np.diag_indices_from(gram)] += RIDGE
        weights = inv(gram, overwrite_a=True, check_finite=False)
        weights /= -weights.diagonal().copy()
        np.fill_diagonal(weights, 0)
        kept = min(KEPT, len(rows))
        towards = np.sort(np.argpartition(-np.abs(weights), kept - 1)[:, :kept])
        members = np.full(matrix.shape[1] + 1, -1, np.int32)
        members[rows] = np.arange(len(rows))
        return cls(rows, members, towards.astype(np.uint16), np.take_along_axis(weights, towards, axis=1))

    def scores(self, rows: np.ndarray, strengths: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """(users, members + 1), ending in a 0 that member -1 reads.

        User u has the model's `rows`, oldest first, and their `strengths` from `starts[u]` up to the next.
        """
        return _scores(self.towards, self.weights, self.members[rows], strengths, starts)


@kernel(fastmath=True)
def _scores(
    towards: np.ndarray, weights: np.ndarray, own: np.ndarray, strengths: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """`ItemWeights.scores`, for the users' `own` members. A like counts as the root of its strength."""
    scores = np.zeros((len(starts) - 1, len(towards) + 1), np.float32)
    for user in range(len(scores)):
        sums, read = scores[user], 0
        for at in range(starts[user + 1] - 1, starts[user] - 1, -1):
            if own[at] >= 0 and strengths[at] > 0 and read < MAX_OWN:
                read += 1
                emphasis, others, amounts = np.sqrt(strengths[at]), towards[own[at]], weights[own[at]]
                for n in range(len(others)):
                    sums[others[n]] += emphasis * amounts[n]
    return scores
