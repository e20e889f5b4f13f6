"""Rules arrange, on top of any blend: penalties on the scores, then changes to the order.

They are rules and not features, so that they hold even where the log has no such case to learn from.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_rec.compiled import bare, kernel
from stream_rec.engine.context import Context, own_values
from stream_rec.engine.ranking.aversion import aversion
from stream_rec.engine.ranking.features import ROW
from stream_rec.engine.ranking.likeness import likeness
from stream_rec.engine.scorers.base import each_alone
from stream_rec.engine.state.content import COLD_USERS
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.table import FANS
from stream_rec.settings.ranking import RankingSettings

DIVERSITY_POOL = 100  # the best candidates that diversity reorders
DIVERSITY_LOGITS = 8.0  # what full likeness to an item above costs at a diversity of 1
SAFE_PLACES = 5  # never given to exploration
CONTENT_LOGITS = 4.0  # how much exploration favours the new items that match the user's content
MATCH_ROW = ROW["content.match"]


class Scored(NamedTuple):
    """A batch as the blend leaves it."""

    candidates: np.ndarray  # (users, width) slots, with -1 for none
    features: np.ndarray  # (users, NAMES, width)
    logits: np.ndarray  # (users, width), which the penalties lower in place


def arrange(
    evidence: Evidence, context: Context, scored: Scored, ranking: RankingSettings, k: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each user's columns of `candidates`, best first and the empty ones last, and what `explore` moved."""
    for penalize in PENALTIES:
        penalize(evidence, context, scored, ranking)
    order, explored = _sort_keys(scored.logits, scored.candidates).argsort(), None
    if ranking.diversity:
        diversify(order, evidence, scored, ranking.diversity)
    if ranking.exploration and ranking.model == "hybrid":
        explored = explore(order, evidence, context, scored, ranking.exploration, k)
    return order, explored


def penalize_aversion(evidence: Evidence, context: Context, scored: Scored, ranking: RankingSettings) -> None:
    """Lower the items that are like those the user last skipped or disliked."""
    if (logits := aversion(evidence, context, scored.candidates)) is not None:
        scored.logits[:] -= logits


def penalize_fatigue(evidence: Evidence, context: Context, scored: Scored, ranking: RankingSettings) -> None:
    """Lower the items that the user was shown in vain."""
    shown = context.rows["impressions"]
    if ranking.fatigue and np.count_nonzero(shown):
        in_vain = np.maximum(shown.astype(np.float32) - ranking.free_impressions, 0)
        in_vain *= context.rows["first"] < 0
        times = own_values(evidence, context, in_vain, scored.candidates)
        scored.logits[:] += math.log1p(-ranking.fatigue) * times


def penalize_popularity(
    evidence: Evidence, context: Context, scored: Scored, ranking: RankingSettings
) -> None:
    if ranking.popularity_damping:
        users = evidence.table.stats[scored.candidates, FANS]
        scored.logits[:] -= ranking.popularity_damping * np.log1p(users)


# Each with the words in which `why` names it.
PENALTIES = {
    penalize_aversion: "it is like items that the user skipped or disliked",
    penalize_fatigue: "it was shown without a response",
    penalize_popularity: "popular items are damped",
}


def diversify(order: np.ndarray, evidence: Evidence, scored: Scored, diversity: float) -> None:
    """Reorder the best of each row by maximal marginal relevance (Carbonell and Goldstein, 1998)."""
    candidates, _, logits = scored
    for user, places in enumerate(order):
        best = places[:DIVERSITY_POOL]
        best = best[candidates[user, best] >= 0]
        if len(best):
            slots = candidates[user, best][None]
            costs = diversity * DIVERSITY_LOGITS * likeness(evidence, slots, each_alone(len(best)), slots)[0]
            places[: len(best)] = best[_marginal_order(logits[user, best], costs)]


def explore(
    order: np.ndarray, evidence: Evidence, context: Context, scored: Scored, share: float, k: int
) -> np.ndarray:
    """Move the most promising new items up into `share` of the first k places. Flags those it moved."""
    shares = share * context.personal
    return _explore(order, bare(scored), evidence.table.stats, context.luck, shares, min(k, order.shape[1]))


@kernel
def _sort_keys(logits: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The `logits` (users, width) negated, after giving minus infinity to the columns with no candidate."""
    keys = np.empty_like(logits)
    for user in range(len(logits)):
        for c in range(logits.shape[1]):
            logits[user, c] = logits[user, c] if candidates[user, c] >= 0 else -np.inf
            keys[user, c] = -logits[user, c]
    return keys


@kernel
def _marginal_order(logits: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The order (n,) in which to take items, from their logits (n,) and costs (n, n).

    Once item i is taken, item j is worth at most its logit less `costs[i, j]`.
    """
    order, worth = np.empty(len(logits), np.int64), logits.copy()
    for place in range(len(logits)):
        best = 0
        for c in range(len(logits)):
            if worth[c] > worth[best]:
                best = c
        order[place], worth[best] = best, -np.inf
        for c in range(len(logits)):
            worth[c] = min(worth[c], logits[c] - costs[best, c])
    return order


@kernel
def _explore(
    order: np.ndarray, scored: Scored, stats: np.ndarray, luck: np.ndarray, shares: np.ndarray, k: int
) -> np.ndarray:
    """Change the first k places of `order` (users, width), by the logits and the match of the cold items.

    Each user has their one of `shares` of the places, and their `luck` decides which.
    Returns flags (users, width) for the columns that rose.
    """
    candidates, features, logits = scored
    moved = np.zeros(order.shape, np.bool_)
    for user in range(len(order)):
        places, owed = order[user], luck[user]
        for place in range(SAFE_PLACES, k):
            owed += shares[user]
            if owed < 1:
                continue
            owed -= 1
            best, most = place, -np.inf
            for later in range(place, len(places)):
                c = places[later]
                if stats[candidates[user, c], FANS] < COLD_USERS:
                    worth = logits[user, c] + CONTENT_LOGITS * features[user, MATCH_ROW, c]
                    if worth > most:
                        best, most = later, worth
            chosen = places[best]
            for later in range(best, place, -1):
                places[later] = places[later - 1]
            places[place], moved[user, chosen] = chosen, best > place
    return moved
