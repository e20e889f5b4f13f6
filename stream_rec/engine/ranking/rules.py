"""What applies on top of any blend: penalties on scores, then diversity and exploration in the order."""

import math

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.ranking.context import Context
from stream_rec.engine.ranking.evidence import Evidence
from stream_rec.engine.ranking.features import ROW, own_values
from stream_rec.engine.ranking.likeness import each_alone, likeness
from stream_rec.engine.state.content import COLD_USERS
from stream_rec.engine.state.table import FANS
from stream_rec.settings.ranking import RankingSettings

AVERSION = 4.0  # the logit that an item loses for being just like a disliked one
DIVERSITY_POOL = 100  # the best candidates that diversity reorders
DIVERSITY_LOGITS = 8.0  # what full likeness to an item above costs at a diversity of 1
SAFE_PLACES = 5  # never given to exploration
CONTENT_LOGITS = 4.0  # how much exploration favours the new items that match the user's content


def penalize(
    logits: np.ndarray, evidence: Evidence, context: Context, candidates: np.ndarray, ranking: RankingSettings
) -> None:
    """Lower the neighbours of disliked items, items shown in vain, and with damping the popular ones.

    These are rules and not features, so that they hold even where the log has no such case to learn from.
    """
    if context.severity.any():
        logits -= AVERSION * likeness(evidence, context.disliked, context.severity, candidates)[:, 0]
    shown = context.rows["impressions"]
    if ranking.fatigue and shown.any():
        in_vain = np.maximum(shown.astype(np.float32) - ranking.free_impressions, 0) * (
            context.rows["first"] < 0
        )
        logits += math.log1p(-ranking.fatigue) * own_values(evidence, context, in_vain, candidates)
    if ranking.popularity_damping:
        logits -= ranking.popularity_damping * np.log1p(evidence.table.stats[candidates, FANS])


def diversify(
    order: np.ndarray, evidence: Evidence, candidates: np.ndarray, logits: np.ndarray, diversity: float
) -> None:
    """Reorder the head of each row by maximal marginal relevance (Carbonell and Goldstein, 1998)."""
    for user, places in enumerate(order):
        head = places[:DIVERSITY_POOL]
        head = head[candidates[user, head] >= 0]
        if len(head):
            slots = candidates[user, head][None]
            costs = diversity * DIVERSITY_LOGITS * likeness(evidence, slots, each_alone(len(head)), slots)[0]
            places[: len(head)] = head[_marginal_order(logits[user, head], costs)]


def explore(
    order: np.ndarray,
    evidence: Evidence,
    context: Context,
    candidates: np.ndarray,
    features: np.ndarray,
    logits: np.ndarray,
    share: float,
    k: int,
) -> np.ndarray:
    """Move the most promising new items up into `share` of the first k places. Flags those it moved."""
    promise = logits + CONTENT_LOGITS * features[:, ROW["content.match"]]
    promise[(evidence.table.stats[candidates, FANS] >= COLD_USERS) | ~context.personal[:, None]] = -np.inf
    return _explore(order, promise, context.seeds, share, min(k, order.shape[1]))


@kernel
def _marginal_order(logits: np.ndarray, costs: np.ndarray) -> np.ndarray:
    order, worth = np.empty(len(logits), np.int64), logits.copy()
    for place in range(len(logits)):
        best = 0
        for c in range(len(logits)):
            best = c if worth[c] > worth[best] else best
        order[place], worth[best] = best, -np.inf
        for c in range(len(logits)):
            worth[c] = min(worth[c], logits[c] - costs[best, c])
    return order


@kernel
def _explore(order: np.ndarray, promise: np.ndarray, seeds: np.ndarray, share: float, k: int) -> np.ndarray:
    moved = np.zeros(order.shape, np.bool_)
    for user in range(len(order)):
        places, owed = order[user], seeds[user]
        for place in range(SAFE_PLACES, k):
            owed += share
            if owed < 1:
                continue
            owed -= 1
            best = place
            for later in range(place, len(places)):
                best = later if promise[user, places[later]] > promise[user, places[best]] else best
            chosen = places[best]
            for later in range(best, place, -1):
                places[later] = places[later - 1]
            places[place], moved[user, chosen] = chosen, best > place
    return moved
