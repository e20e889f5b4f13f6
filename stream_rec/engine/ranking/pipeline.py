"""The stages in order: sources propose, filters strike, scorers describe, the blend scores, rules arrange.

`candidates` has the first two, `order_candidates` does the other three, and `listings` cuts the lists.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.context import Context
from stream_rec.engine.query import Listing
from stream_rec.engine.ranking.aims import Aim
from stream_rec.engine.ranking.blend import DEFAULT_BLEND, TRENDING_BLEND, Blend, fixed_blend
from stream_rec.engine.ranking.features import describe
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.ranking.new_items import score_new_items
from stream_rec.engine.ranking.rules import Scored, arrange
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.table import FANS
from stream_rec.settings.ranking import RankingSettings

LEAST_BOOSTED = 0.001
CROWD = 3  # users of an item, counting the one being ranked for


class Policy(NamedTuple):
    """How to order a list."""

    blend: Blend
    rules: RankingSettings
    stand_ins: bool = False  # whether a fixed blend stands in for users unlike those it was learned on

    @classmethod
    def of(cls, model: Model, ranking: RankingSettings) -> "Policy":
        if ranking.model != "hybrid":
            return cls(fixed_blend((ranking.model, 1.0)), ranking)
        if ranking.weights:
            return cls(fixed_blend(*ranking.weights.items()), ranking)
        return cls(model.blend_for(Aim.of(ranking)), ranking, stand_ins=True)


@dataclass(slots=True)
class Ranked:
    """A batch after ranking. `order` holds columns of `candidates`, best first, with the empty ones last."""

    candidates: np.ndarray
    features: np.ndarray
    logits: np.ndarray
    blends: list[Blend]  # the one used for each user
    order: np.ndarray
    explored: np.ndarray | None  # flags the candidates that exploration moved up


def order_candidates(
    evidence: Evidence,
    context: Context,
    candidates: np.ndarray,
    policy: Policy,
    k: int,
    lift: np.ndarray | None = None,
) -> Ranked:
    """`lift` is as for `boost`."""
    unread = () if policy.stand_ins else policy.blend.unread
    features = describe(evidence, context, candidates, policy.blend.focus, unread)
    logits, blends = _score(evidence, context, features, policy)
    scored, raised = Scored(candidates, features, logits), None
    if policy.stand_ins:
        raised = score_new_items(evidence, context, scored, raising=policy.rules.exploration > 0)
    if lift is not None:
        boost(logits, candidates, lift)
    order, explored = arrange(evidence, context, scored, policy.rules, k)
    if raised is not None:
        explored = raised if explored is None else explored | raised
    return Ranked(candidates, features, logits, blends, order, explored)


@kernel
def boost(logits: np.ndarray, candidates: np.ndarray, lift: np.ndarray) -> None:
    """Add `lift`, the logarithm of each candidate's boosts, to the logits. All three are (users, width).

    An item of which nothing is known may score 0, which no factor would raise. So one that is boosted starts
    from LEAST_BOOSTED of the best score.
    """
    for user in range(len(logits)):
        least = -np.inf
        for c in range(logits.shape[1]):
            least = (
                max(least, logits[user, c] + math.log(LEAST_BOOSTED)) if candidates[user, c] >= 0 else least
            )
        for c in range(logits.shape[1]):
            logits[user, c] = (max(logits[user, c], least) if lift[user, c] > 0 else logits[user, c]) + lift[
                user, c
            ]


def _score(
    evidence: Evidence, context: Context, features: np.ndarray, policy: Policy
) -> tuple[np.ndarray, list[Blend]]:
    """Logits of (users, candidates), and the blend that gave each user's.

    A learned blend has met few users with no item that a crowd has used, and would give them trending ones.
    """
    logits, blends = policy.blend.logits(features), [policy.blend] * len(features)
    if policy.stand_ins and np.count_nonzero(
        lonely := _without_a_crowd(evidence.table.stats, context.recent)
    ):
        by_content = lonely & _has_content(evidence, context)
        for user in (by_content | ~context.personal).nonzero()[0].tolist():
            blends[user] = DEFAULT_BLEND if by_content[user] else TRENDING_BLEND
            logits[user] = blends[user].logits(features[user])
    return logits, blends


def _has_content(evidence: Evidence, context: Context) -> np.ndarray:
    """Flags users who have stated interests or liked described items."""
    stated = context.interests is not None and context.interests[:, 0] != 0
    return evidence.content.has(context.recent).any(axis=1) | np.asarray(stated)


@kernel
def _without_a_crowd(stats: np.ndarray, recent: np.ndarray) -> np.ndarray:
    """Flags each row of `recent` slots in which no item has CROWD users."""
    lonely = np.ones(len(recent), np.bool_)
    for user in range(len(recent)):
        for age in range(recent.shape[1]):
            lonely[user] &= stats[recent[user, age], FANS] < CROWD
    return lonely


def listings(evidence: Evidence, personal: np.ndarray, ranked: Ranked, k: int) -> list[Listing]:
    """Each user's first k. Scores are relative to the best; one that the rules moved takes its place's."""
    table = evidence.table
    slots, scores, lengths, expiries = _cut(
        ranked.candidates, ranked.logits, ranked.order, table.blocked_from, k
    )
    lists = list(
        map(Listing, table.names[slots].tolist(), scores.tolist(), personal.tolist(), expiries.tolist())
    )
    for listing, length in zip(lists, lengths.tolist(), strict=True):
        del listing.items[length:], listing.scores[length:]
    return lists


@kernel
def _cut(
    candidates: np.ndarray, logits: np.ndarray, order: np.ndarray, blocked_from: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The first k of `candidates` (users, width) by `order` as (users, k) slots, and the k highest scores.

    Also returns, for each user, how many of the slots are not -1, and when the first of them expires.
    """
    users, k = len(order), min(k, order.shape[1])
    slots, scores = np.empty((users, k), np.int32), np.full((users, k), -1e30, logits.dtype)
    lengths, expiries = np.zeros(users, np.int64), np.full(users, np.inf)
    for user in range(users if k else 0):
        for place in range(k):
            slots[user, place] = slot = candidates[user, order[user, place]]
            if slot >= 0:
                lengths[user] += 1
                expiries[user] = min(expiries[user], blocked_from[slot])
        for place in range(order.shape[1]):  # by insertion, since the rules have moved only a few
            logit, at = logits[user, order[user, place]], min(place, k - 1)
            if logit > scores[user, at]:
                while at and scores[user, at - 1] < logit:
                    scores[user, at] = scores[user, at - 1]
                    at -= 1
                scores[user, at] = logit
        best = scores[user, 0]
        for place in range(k):
            scores[user, place] = np.exp(scores[user, place] - best)
    return slots, scores, lengths, expiries
