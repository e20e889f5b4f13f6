"""How well an item's metadata matches the user's latest items and stated interests."""

import numpy as np

from stream_rec.engine.context import Context, once_per_batch
from stream_rec.engine.offers import Proposal, by_score
from stream_rec.engine.scorers.base import Clues, Focus, Scorer, each_alone, strongest
from stream_rec.engine.state.content import TermSeeds
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.terms import MAX_TERMS
from stream_rec.engine.vectors.recency import DEPTH, LASTING, RECENT

SHARE, SOLE_SHARE = 0.07, 0.28  # the second is for when content is the focus, or all there is to go on
INTEREST_WEIGHT = 1.5  # stated interests count as this many full watches just now, roughly


@once_per_batch
def term_seeds(evidence: Evidence, context: Context) -> TermSeeds | None:
    """Each user's stated interests and then their `recent` items, in one view. None without a catalogue."""
    if not evidence.content.described:
        return None
    users = len(context.recent)
    terms = np.empty((users, 1 + DEPTH, MAX_TERMS), np.int32)
    weights = np.empty((users, 1, 1 + DEPTH), np.float32)
    terms[:, 0] = 0 if context.interests is None else context.interests
    terms[:, 1:] = evidence.content.terms.take(context.recent, axis=0)
    weights[:, 0, 0] = INTEREST_WEIGHT
    weights[:, 0, 1:] = context.weights[:, RECENT] + 0.3 * context.weights[:, LASTING]
    return TermSeeds(terms, weights)


def offer(evidence: Evidence, context: Context, focus: Focus) -> Proposal | None:
    if (seeds := term_seeds(evidence, context)) is None:
        return None
    share = SOLE_SHARE if "content" in focus else np.where(context.likes, SHARE, SOLE_SHARE)
    return Proposal(by_score(*evidence.content.around(seeds)), share)


def describe(evidence: Evidence, context: Context, candidates: np.ndarray) -> np.ndarray | None:
    seeds = term_seeds(evidence, context)
    return None if seeds is None else evidence.content.scores(seeds, candidates)


def reasons(evidence: Evidence, context: Context, clues: Clues) -> list[str | None]:
    if (seeds := term_seeds(evidence, context)) is None:
        return [None] * clues.slots.size
    opening = "similar in content: you" if clues.for_user else "similar in content to"
    phrases = ["matches your interests", *(f"{opening} {deed}" for deed in clues.deeds)]
    apart = TermSeeds(seeds.terms, each_alone(1 + DEPTH) * seeds.weights**0.5)
    nearest = strongest(evidence.content.scores(apart, clues.slots)[0])
    return [phrases[at] if at >= 0 else None for at in nearest]


def likeness(
    evidence: Evidence, seeds: np.ndarray, weights: np.ndarray, candidates: np.ndarray
) -> np.ndarray | None:
    if not evidence.content.described:
        return None
    return evidence.content.scores(TermSeeds(evidence.content.terms[seeds], weights), candidates)


SCORER = Scorer(
    name="content",
    scores=("match",),
    recipe={"match": 1.0},
    default_weight=0.4,
    offer=offer,
    describe=describe,
    reasons=reasons,
    likeness=likeness,
)
