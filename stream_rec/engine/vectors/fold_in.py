"""Folding a user into fitted item vectors Y: the ridge regression u = (Y'WY + ridge)^-1 Y'Wx of their row x.

No user's vector is ever stored, so a new user never waits for a refit.
"""

import numpy as np


def fold_in(gram: np.ndarray, ridge: float, moment: np.ndarray) -> np.ndarray:
    """One user's (factors,) vector, from their Y'WY of (factors, factors) and Y'Wx of (factors,)."""
    return np.linalg.solve(gram + ridge * np.eye(len(gram)), moment)


def whitened(vectors: np.ndarray) -> np.ndarray:
    """Y (Y'Y + ridge)^-1/2, which does the same for all users at once where W is the identity.

    The dot product of a row with a weighted sum of rows is then that item's score for a user with those
    items, and no system has to be solved for each list.
    """
    variances, axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    ridge = 0.1 * variances.mean() + 1e-3
    return vectors @ (axes / np.sqrt(np.maximum(variances, 0) + ridge)).astype(np.float32)
