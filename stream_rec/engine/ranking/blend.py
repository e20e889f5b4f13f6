"""The blend scores: a candidate's features become the log of its score, by fixed weights or as learned."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.ranking.features import NAMES, OWNERS, ROW, full_names
from stream_rec.engine.scorers import SCORERS
from stream_rec.engine.scorers.base import Focus

# (SCORERS, NAMES): which scorer each feature belongs to.
MEMBERS = np.array([[OWNERS.get(name) == scorer.name for name in NAMES] for scorer in SCORERS], np.float32)
RECIPES = {
    scorer.name: dict(zip(full_names(scorer, scorer.recipe), scorer.recipe.values(), strict=True))
    for scorer in SCORERS
}
DEFAULT_WEIGHTS = {scorer.name: scorer.default_weight for scorer in SCORERS}
_AT_ONCE = 8  # users whose features, clipped, fit in the processor's second cache
_TIE_BREAK = 1e-4  # trending orders the items that the chosen scorers say nothing about


class FixedBlend:
    """The score is a weighted sum of features that run from 0 to 1."""

    def __init__(self, weights: Mapping[str, float], focus: Focus = ()) -> None:
        self._weights = np.zeros(len(NAMES), np.float32)
        self._weights[[ROW[name] for name in weights]] = list(weights.values())
        self._weights /= self._weights.sum() or 1
        self._weights[ROW["trending.confirmed"]] += _TIE_BREAK
        self.shares = as_shares(MEMBERS @ self._weights)
        on_demand = [scorer.name for scorer in SCORERS if scorer.on_demand and scorer.name in self.shares]
        self.focus = focus or (max(self.shares, key=self.shares.__getitem__), *on_demand)
        # Exploration reads the content's match, whatever its weight.
        self.unread = tuple(scorer.name for scorer in SCORERS if scorer.name not in (*self.shares, "content"))

    def logits(self, features: np.ndarray) -> np.ndarray:
        """(users, candidates), from features of (users, NAMES, candidates)."""
        return np.log(self._weights @ features + np.float32(1e-12))

    def contributions(self, features: np.ndarray, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(users, SCORERS, columns): what each scorer adds to the score of these candidates."""
        return (MEMBERS * self._weights) @ features[:, :, columns]


class SimilarBlend(FixedBlend):
    """The sum counts for as little as a sixth where the content does not match.

    Popular items share users with everything, so by a sum alone they are like everything.
    """

    def logits(self, features: np.ndarray) -> np.ndarray:
        return super().logits(features) + np.log(features[..., ROW["content.match"], :] + np.float32(0.2))


@lru_cache(maxsize=64)
def fixed_blend(*weights: tuple[str, float]) -> FixedBlend:
    """The blend of these (scorer, weight) pairs."""
    return FixedBlend({name: w * part for scorer, w in weights for name, part in RECIPES[scorer].items()})


@dataclass
class LearnedBlend:
    """logit = linear . x + output . relu(hidden x + bias), for features x in the order of NAMES.

    Each feature is first clipped to the range it had in training. Outside it the network is only guessing,
    and could put a kind of item it never met at the top of every list.
    """

    linear: np.ndarray
    hidden: np.ndarray
    bias: np.ndarray
    output: np.ndarray
    low: np.ndarray
    high: np.ndarray
    shares: dict[str, float] = field(default_factory=dict)  # measured on held-out examples
    focus: Focus = ()
    unread: ClassVar[Focus] = ()

    def logits(self, features: np.ndarray) -> np.ndarray:
        logits = np.zeros(features.shape[::2], np.float32)
        for begin in range(0, len(logits), _AT_ONCE):
            own = logits[begin : begin + _AT_ONCE]
            clipped = _add_linear(own, features[begin : begin + _AT_ONCE], self.linear, self.low, self.high)
            _add_hidden(own, self.hidden @ clipped, self.bias, self.output)
        return logits

    def contributions(self, features: np.ndarray, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        """How far each logit would fall if one scorer saw the item as an average candidate; at least 0."""
        average, features = (
            features.mean(axis=2, keepdims=True),
            np.ascontiguousarray(features[:, :, columns]),
        )
        without = [self.logits(np.where(members[:, None] > 0, average, features)) for members in MEMBERS]
        return np.maximum(self.logits(features)[:, None] - np.stack(without, axis=1), 0)


Blend = FixedBlend | LearnedBlend


@kernel(fastmath=True)
def _add_linear(
    logits: np.ndarray, features: np.ndarray, linear: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Add to `logits` (users, width) the `linear` sum of the features (users, NAMES, width).

    Each is first kept within `low` and `high` (NAMES,). Returns a copy of them as they then are.
    """
    clipped = np.empty(features.shape, np.float32)
    for user in range(len(features)):
        for row in range(len(low)):
            least, most, weight = low[row], high[row], linear[row]
            for c in range(features.shape[2]):
                clipped[user, row, c] = feature = min(max(features[user, row, c], least), most)
                logits[user, c] += weight * feature
    return clipped


@kernel(fastmath=True)
def _add_hidden(logits: np.ndarray, inputs: np.ndarray, bias: np.ndarray, output: np.ndarray) -> None:
    """Add to `logits` (users, width) what the hidden units make of their `inputs` (users, units, width)."""
    for user in range(len(logits)):
        for unit in range(len(bias)):
            shift, weight = bias[unit], output[unit]
            for c in range(logits.shape[1]):
                logits[user, c] += weight * max(inputs[user, unit, c] + shift, np.float32(0))


def as_shares(amounts: np.ndarray) -> dict[str, float]:
    """One amount for each of SCORERS, as named shares of their sum. Those of 0 are left out."""
    total = float(amounts.sum())
    return {
        scorer.name: amount / total
        for scorer, amount in zip(SCORERS, amounts.tolist(), strict=True)
        if amount > 0
    }


DEFAULT_BLEND = fixed_blend(*DEFAULT_WEIGHTS.items())
# Until the trainer has fitted `affinity`, the other terms carry it.
TASTE_BLEND = FixedBlend(
    {
        "affinity.sum": 1.0,
        "cooccurrence.lasting.together": 0.1,
        "factors.lasting": 0.05,
        "content.match": 0.03,
        "trending.confirmed": 0.02,
    }
)
UNLEARNED = {"next": DEFAULT_BLEND, "taste": TASTE_BLEND}  # by goal
TRENDING_BLEND = fixed_blend(("trending", 1.0))
# Only evidence that one user cannot make up: `together` leaves a lone user out, and trending does too.
SIMILAR_BLEND = SimilarBlend(
    {"cooccurrence.lasting.together": 1.0, "content.match": 0.3, "factors.alike": 0.3}, ("factors", "content")
)
