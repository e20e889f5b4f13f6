"""How much items resemble each other, by whichever scorer finds them most alike."""

from functools import reduce

import numpy as np

from stream_rec.engine.scorers import SCORERS
from stream_rec.engine.state.evidence import Evidence


def likeness(
    evidence: Evidence, seeds: np.ndarray, weights: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """(users, views, candidates) from 0 to 1: each candidate's likeness to a weighted set of items.

    `seeds` is (users, n) slots and `weights` is (users, views, n).
    """
    found = (scorer.likeness(evidence, seeds, weights, candidates) for scorer in SCORERS if scorer.likeness)
    return np.minimum(reduce(np.maximum, (alike for alike in found if alike is not None)), 1)
