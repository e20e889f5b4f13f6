"""The peers, each on the one setting that every benchmark uses. Runs in .venv-peers."""

import numpy as np
from implicit.als import AlternatingLeastSquares
from rtrec.models import SLIM
from scipy.sparse import csr_matrix


def new_als() -> AlternatingLeastSquares:
    """implicit's ALS on one thread, with as many factors as stream-rec's default."""
    return AlternatingLeastSquares(factors=64, regularization=0.05, num_threads=1, random_state=0)


def new_slim() -> SLIM:
    """rtrec's SLIM, regressing each item on its 50 nearest, which is its quick mode."""
    return SLIM(min_value=0, max_value=15, nn_feature_selection=50)


def user_items(users: np.ndarray, items: np.ndarray, shape: tuple[int, int]) -> csr_matrix:
    """A users x items matrix with a 1 wherever there is an event."""
    matrix = csr_matrix((np.ones(len(users), np.float32), (users, items)), shape=shape)
    matrix.data[:] = 1
    return matrix


def interactions(users: np.ndarray, items: np.ndarray, times: np.ndarray) -> list[tuple]:
    """Events as rtrec takes them: user, item, epoch seconds and a weight of 1."""
    return list(zip(users.tolist(), items.tolist(), times.tolist(), [1.0] * len(users), strict=True))
