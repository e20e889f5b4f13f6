"""Which items other users took just before or after this user's latest ones."""

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.context import Context
from stream_rec.engine.offers import Proposal, by_score
from stream_rec.engine.scorers.base import Focus, Scorer, because_of_cause
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.neighbours import RELATIONS, TOGETHER
from stream_rec.engine.vectors.recency import PREVIOUS, RECENT, VIEWS

SHARE = 0.28
OFFERING_SEEDS = 5  # how many of the latest items offer their neighbours
DESCRIBING_SEEDS = 10  # and how many have their rows read for the candidates
HALF_ALIKE = 0.1  # the cosine of two items' users that counts as a likeness of 1/2

_VIEWS = slice(PREVIOUS)  # all those before it
SCORES = tuple(f"{view}.{relation}" for view in VIEWS[_VIEWS] for relation in RELATIONS)


def offer(evidence: Evidence, context: Context, focus: Focus) -> Proposal:
    seeds = context.recent[:, :OFFERING_SEEDS].copy()
    weights = context.weights[:, RECENT, :OFFERING_SEEDS].copy()
    return Proposal(by_score(*evidence.neighbours.around(seeds, weights)), SHARE)


def describe(evidence: Evidence, context: Context, candidates: np.ndarray) -> np.ndarray:
    seeds = context.recent[:, :DESCRIBING_SEEDS].copy()
    weights = context.weights[:, _VIEWS, :DESCRIBING_SEEDS].copy()
    return evidence.neighbours.scores(seeds, weights, candidates)


def likeness(
    evidence: Evidence, seeds: np.ndarray, weights: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    return _saturated(evidence.neighbours.scores(seeds, weights, candidates), weights)


@kernel(error_model="numpy")
def _saturated(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(users, views, width), from `Neighbours.scores` and the weights (users, views, n) that gave them.

    It levels off at the weight of the heaviest seed, so that many weak signals cannot make a strong one.
    """
    alike = np.empty((len(scores), weights.shape[1], scores.shape[2]), np.float32)
    for user in range(len(scores)):
        for view in range(weights.shape[1]):
            heaviest, together = weights[user, view].max(), scores[user, view * len(RELATIONS) + TOGETHER]
            half = np.float32(HALF_ALIKE) * heaviest
            for c in range(len(together)):
                alike[user, view, c] = heaviest * together[c] / (together[c] + half + np.float32(1e-9))
    return alike


SCORER = Scorer(
    name="cooccurrence",
    scores=SCORES,
    fleeting=SCORES,
    peaks={"best_after": "recent.after"},
    recipe={"recent.after": 0.3, "recent.before": 0.1, "recent.together": 0.6},
    default_weight=1.0,
    offer=offer,
    describe=describe,
    reasons=because_of_cause,
    likeness=likeness,
)
