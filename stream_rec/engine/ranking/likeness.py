"""How much items resemble each other, by whichever of co-occurrence, content and factors says most."""

import numpy as np

from stream_rec.engine.ranking.evidence import Evidence
from stream_rec.engine.state.neighbours import KINDS, TOGETHER
from stream_rec.engine.vectors.products import dots, pool

HALF_ALIKE = 0.1  # the cosine of two items' users that counts as a likeness of 1/2


def likeness(
    evidence: Evidence, sources: np.ndarray, weights: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """(users, views, candidates) from 0 to 1: each candidate's likeness to a weighted set of items.

    `sources` is (users, n) slots and `weights` is (users, views, n).
    """
    together = evidence.neighbours.scores(sources, weights, candidates)[:, TOGETHER :: len(KINDS)]
    # Scaled by the heaviest source, so that saturation cannot make a weak signal a strong one.
    heaviest = weights.max(axis=2, keepdims=True)
    alike = heaviest * together / (together + HALF_ALIKE * heaviest + 1e-9)
    if evidence.content.described:
        alike = np.maximum(
            alike, evidence.content.scores(evidence.content.terms[sources], weights, candidates)
        )
    model = evidence.model
    if len(model.keys):
        source_rows, rows = evidence.table.model_rows[sources], evidence.table.model_rows[candidates]
        directions = pool(model.folded, source_rows, weights * model.inverse_lengths[source_rows][:, None])
        alike = np.maximum(alike, dots(model.folded, rows, directions) * model.inverse_lengths[rows][:, None])
    return np.minimum(alike, 1)


def each_alone(count: int) -> np.ndarray:
    """Weights for one user that give each of `count` sources a view of its own."""
    return np.eye(count, dtype=np.float32)[None]
