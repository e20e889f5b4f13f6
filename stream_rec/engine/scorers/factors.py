"""A factorization of users x items, into which each user is folded from their latest items."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.context import DISLIKED, LIKED, Context, once_per_batch
from stream_rec.engine.offers import Proposal, by_score_table
from stream_rec.engine.scorers.base import FitInput, Fitter, Focus, Scorer, because_of_cause
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.vectors import als
from stream_rec.engine.vectors.factorization import factorize
from stream_rec.engine.vectors.fold_in import whitened
from stream_rec.engine.vectors.products import dots, weighted_sums

NAME = "factors"
SHARE = 0.25
WARM_SWEEPS = 2  # of ALS, from an earlier fit
LITTLE_NEW = 0.05  # up to this share of new interactions, one sweep does as well
SCORES = (
    "lasting",  # the match with the user's long-run taste
    "recent",  # and with their latest few items
    "alike",  # the same by direction alone, which does not favour popular items
)
FACTS = (
    "known",  # 1 if the item has a vector
    "disliked",  # its cosine with what the user disliked
)
_ROWS = len(SCORES + FACTS)
_LASTING, _RECENT, _ALIKE, _KNOWN, _DISLIKED = range(_ROWS)

# A user has three tastes, each a weighted sum over `Context.latest`.
_LASTING_TASTE, _RECENT_TASTE, _DISTASTE = range(3)
_TASTE_WEIGHTS = np.zeros((3, LIKED + DISLIKED), np.float32)
_TASTE_WEIGHTS[_LASTING_TASTE, :LIKED] = 1
_TASTE_WEIGHTS[_RECENT_TASTE, :LIKED] = 0.8 ** np.arange(LIKED)
_TASTE_WEIGHTS[_DISTASTE, LIKED:] = 1


@dataclass(frozen=True)
class ItemFactors:
    vectors: np.ndarray  # (items, factors)

    @cached_property
    def whitened(self) -> np.ndarray:
        return whitened(self.vectors)

    @cached_property
    def inverse_lengths(self) -> np.ndarray:
        """1 / the length of each `whitened` row, damped for short ones, whose direction is mostly noise."""
        lengths = np.linalg.norm(self.whitened, axis=1)
        return 1 / (lengths + 0.1 * lengths.mean() + np.float32(1e-6))


def fit(given: FitInput) -> ItemFactors:
    method, size, rows = given.settings.method, given.settings.factors, given.previous_rows
    matrix, earlier, info = given.data.matrix, given.previous.parts.get(NAME), given.previous.info
    if not earlier or (info["method"], method, earlier.vectors.shape[1]) != ("als", "als", size):
        return ItemFactors(factorize(method, matrix, size, given.cores).vectors)
    start = np.where(rows[:, None] >= 0, earlier.vectors[rows], 0)
    little_new = given.new <= LITTLE_NEW * len(given.data.sequences.items) and not given.thorough
    return ItemFactors(als.improved(start, matrix, 1 if little_new else WARM_SWEEPS, given.cores))


def load(vectors: np.ndarray) -> ItemFactors:
    part = ItemFactors(vectors)
    _ = part.inverse_lengths  # worked out now, so that the next list does not wait for it
    return part


@once_per_batch
def _tastes(evidence: Evidence, context: Context) -> np.ndarray:
    """(users, tastes, factors)."""
    rows = evidence.table.model_rows.take(context.latest)
    return weighted_sums(
        evidence.fitted.parts[NAME].whitened, rows, context.emphasis[:, None] * _TASTE_WEIGHTS
    )


def offer(evidence: Evidence, context: Context, focus: Focus) -> Proposal | None:
    """Only where the factors are the focus. Otherwise the sequence model offers from the same items."""
    part = evidence.fitted.parts.get(NAME)
    if part is None or NAME not in focus:
        return None
    scores = _tastes(evidence, context)[:, _RECENT_TASTE] @ evidence.head_columns(NAME, part.whitened)
    return Proposal(by_score_table(evidence.head, scores), SHARE)


def describe(evidence: Evidence, context: Context, candidates: np.ndarray) -> np.ndarray | None:
    if (part := evidence.fitted.parts.get(NAME)) is None:
        return None
    rows = evidence.table.model_rows.take(candidates)
    return _describe(part.whitened, part.inverse_lengths, rows, _tastes(evidence, context))


@kernel(error_model="numpy")
def _describe(
    vectors: np.ndarray, inverse_lengths: np.ndarray, rows: np.ndarray, tastes: np.ndarray
) -> np.ndarray:
    """(users, SCORES + FACTS, width), from the model's `rows` (users, width) and `_tastes`."""
    products = dots(vectors, rows, tastes)
    said = np.zeros((len(rows), _ROWS, rows.shape[1]), np.float32)
    for user in range(len(rows)):
        length = np.sqrt(np.square(tastes[user, _DISTASTE]).sum()) + np.float32(1e-9)
        for c in range(rows.shape[1]):
            if rows[user, c] >= 0:
                inverse = inverse_lengths[rows[user, c]]
                said[user, _LASTING, c] = products[user, _LASTING_TASTE, c]
                said[user, _RECENT, c] = products[user, _RECENT_TASTE, c]
                said[user, _ALIKE, c] = products[user, _RECENT_TASTE, c] * inverse
                said[user, _KNOWN, c] = 1
                said[user, _DISLIKED, c] = products[user, _DISTASTE, c] * inverse / length
    return said


def likeness(
    evidence: Evidence, seeds: np.ndarray, weights: np.ndarray, candidates: np.ndarray
) -> np.ndarray | None:
    if (part := evidence.fitted.parts.get(NAME)) is None:
        return None
    seed_rows, rows = evidence.table.model_rows.take(seeds), evidence.table.model_rows.take(candidates)
    return _cosines(part.whitened, part.inverse_lengths, seed_rows, weights, rows)


@kernel
def _cosines(
    vectors: np.ndarray,
    inverse_lengths: np.ndarray,
    seed_rows: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """`likeness`, with the seeds and the candidates as rows of the model."""
    scaled = weights.copy()
    for user, view, age in np.ndindex(scaled.shape):
        scaled[user, view, age] *= inverse_lengths[seed_rows[user, age]]
    cosines = dots(vectors, rows, weighted_sums(vectors, seed_rows, scaled))
    for user, view, c in np.ndindex(cosines.shape):
        cosines[user, view, c] *= inverse_lengths[rows[user, c]]
    return cosines


SCORER = Scorer(
    name=NAME,
    scores=SCORES,
    facts=FACTS,
    fleeting=("recent", "alike"),
    recipe={"recent": 0.8, "lasting": 0.2},
    default_weight=0.2,
    fit=Fitter(fit, ("factors",), load, spreads=True),
    offer=offer,
    describe=describe,
    reasons=because_of_cause,
    likeness=likeness,
)
