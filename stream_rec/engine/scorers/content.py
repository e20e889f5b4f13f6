"""How well an item's metadata matches the user's latest items and stated interests."""

import numpy as np

from stream_rec.engine.context import Context, once_per_batch
from stream_rec.engine.offers import Offers, Proposal, by_score, in_turns, share_by
from stream_rec.engine.scorers import borrowed
from stream_rec.engine.scorers.base import Clues, Focus, Scorer, each_alone, strongest
from stream_rec.engine.state.embeddings import Embeddings
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.term_index import Seeds
from stream_rec.engine.vectors.recency import DEPTH, LASTING, RECENT

SHARE, SOLE_SHARE = 0.07, 0.28  # the second is for when content is the focus, or all there is to go on
COMPARED = 64  # of the items that an embedding's sketch finds, how many are compared in full


@once_per_batch
def _seeds(evidence: Evidence, context: Context) -> Seeds | None:
    """Each user's `recent` items in one view, and their stated interests. None without a catalogue."""
    if not evidence.content.described:
        return None
    weights = context.weights[:, RECENT, None] + 0.3 * context.weights[:, LASTING, None]
    return Seeds.of(context.recent, weights, context.interests)


def offer(evidence: Evidence, context: Context, focus: Focus) -> Proposal | None:
    if (seeds := _seeds(evidence, context)) is None:
        return None
    offers = by_score(*evidence.content.index.around(seeds))
    for kind in evidence.content.embeddings:
        offers = in_turns(_closest(kind, seeds), offers)
    share = SOLE_SHARE if "content" in focus else share_by(context.likes, SHARE, SOLE_SHARE)
    return Proposal(offers, share)


def _closest(kind: Embeddings, seeds: Seeds) -> Offers:
    seeds = Seeds.of(seeds.slots, seeds.weights)
    slots, begins, ends = by_score(*kind.sketches.around(seeds))
    places = begins[:, None] + np.arange(COMPARED)
    found = np.append(slots, np.int32(-1))[np.where(places < ends[:, None], places, -1)]
    return by_score(found.ravel(), kind.scores(seeds, found).ravel(), np.arange(len(found) + 1) * COMPARED)


def describe(evidence: Evidence, context: Context, candidates: np.ndarray) -> np.ndarray | None:
    seeds = _seeds(evidence, context)
    return None if seeds is None else evidence.content.scores(seeds, candidates)


def reasons(evidence: Evidence, context: Context, clues: Clues) -> list[str | None]:
    """The match is a sum over the user's items and their interests, and its largest part is named."""
    if (seeds := _seeds(evidence, context)) is None:
        return [None] * clues.slots.size
    opening = "similar in content: you" if clues.for_user else "similar in content to"
    phrases = ["matches your interests", *(f"{opening} {deed}" for deed in clues.deeds)]
    stated = seeds._replace(weights=np.zeros_like(seeds.weights))
    apart = Seeds.of(seeds.slots, each_alone(DEPTH) * seeds.weights)
    parts = np.vstack([evidence.content.scores(one, clues.slots)[0] for one in (stated, apart)])
    return [phrases[at] if at >= 0 else None for at in strongest(parts)]


def likeness(
    evidence: Evidence, seeds: np.ndarray, weights: np.ndarray, candidates: np.ndarray
) -> np.ndarray | None:
    if not evidence.content.described:
        return None
    return evidence.content.scores(Seeds.of(seeds, weights), candidates)


SCORER = Scorer(
    name=borrowed.PART,
    scores=("match",),
    recipe={"match": 1.0},
    default_weight=0.4,
    fit=borrowed.FITTER,
    offer=offer,
    describe=describe,
    reasons=reasons,
    likeness=likeness,
)
