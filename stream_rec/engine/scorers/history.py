"""The user's own signal on an item that the `repeat` setting lets return."""

import numpy as np

from stream_rec.engine.context import Context, once_per_batch, own_values
from stream_rec.engine.offers import Proposal, by_score
from stream_rec.engine.scorers.base import Clues, Focus, Scorer
from stream_rec.engine.state.evidence import Evidence

SHARE = 0.1


@once_per_batch
def _strengths(evidence: Evidence, context: Context) -> np.ndarray | None:
    """For each of `context.own`, its strength if it may return, else 0."""
    return None if context.returning is None else context.rows["strength"] * context.returning


def offer(evidence: Evidence, context: Context, focus: Focus) -> Proposal | None:
    if (strengths := _strengths(evidence, context)) is None:
        return None
    return Proposal(by_score(context.own.slots, strengths, context.own.starts), SHARE)


def describe(evidence: Evidence, context: Context, candidates: np.ndarray) -> np.ndarray | None:
    if (strengths := _strengths(evidence, context)) is None:
        return None
    return own_values(evidence, context, strengths, candidates)[:, None]


def reasons(evidence: Evidence, context: Context, clues: Clues) -> list[str]:
    return ["one to come back to"] * clues.slots.size


SCORER = Scorer(
    name="history",
    scores=("strength",),
    recipe={"strength": 1.0},
    default_weight=0.3,
    offer=offer,
    describe=describe,
    reasons=reasons,
)
