"""From candidates to finished lists: describe, blend, apply the rules, cut."""

from dataclasses import dataclass

import numpy as np

from stream_rec.engine.query import Listing
from stream_rec.engine.ranking.blend import DEFAULT_BLEND, TRENDING_BLEND, Blend, fixed_blend
from stream_rec.engine.ranking.context import Context
from stream_rec.engine.ranking.evidence import Evidence
from stream_rec.engine.ranking.features import describe
from stream_rec.engine.ranking.rules import diversify, explore, penalize
from stream_rec.engine.state.table import FANS
from stream_rec.settings.ranking import RankingSettings

CROWD = 3  # users of an item, counting the one being ranked for


@dataclass(slots=True)
class Ranked:
    """A batch after ranking. `order` holds columns of `candidates`, best first, with the empty ones last."""

    candidates: np.ndarray
    features: np.ndarray
    blends: list[Blend]  # the one used for each user
    logits: np.ndarray
    order: np.ndarray
    explored: np.ndarray | None  # flags the candidates that exploration moved up


def chosen_blend(evidence: Evidence, ranking: RankingSettings) -> Blend:
    if ranking.model != "hybrid":
        return fixed_blend((ranking.model, 1.0))
    return fixed_blend(*ranking.weights.items()) if ranking.weights else evidence.model.blend


def order_candidates(
    evidence: Evidence,
    context: Context,
    candidates: np.ndarray,
    blend: Blend,
    ranking: RankingSettings,
    k: int,
) -> Ranked:
    features = describe(evidence, context, candidates)
    logits, blends = blend.logits(features), [blend] * len(candidates)
    if blend is evidence.model.blend:
        by_content = _only_content_applies(evidence, context)
        for user in np.flatnonzero(by_content | ~context.personal).tolist():
            blends[user] = DEFAULT_BLEND if by_content[user] else TRENDING_BLEND
            logits[user] = blends[user].logits(features[user])
    penalize(logits, evidence, context, candidates, ranking)
    logits[candidates < 0] = -np.inf
    order, explored = np.argsort(-logits), None
    if ranking.diversity:
        diversify(order, evidence, candidates, logits, ranking.diversity)
    if ranking.exploration and ranking.model == "hybrid":
        explored = explore(order, evidence, context, candidates, features, logits, ranking.exploration, k)
    return Ranked(candidates, features, blends, logits, order, explored)


def _only_content_applies(evidence: Evidence, context: Context) -> np.ndarray:
    """Flags users who have stated interests or liked described items, but no item that a crowd has used.

    A learned blend has met few or none like them, and would give them what is trending.
    """
    if context.terms is None:
        return np.zeros(len(context.recent), bool)
    crowded = (evidence.table.stats[context.recent, FANS] >= CROWD).any(axis=1)
    return context.terms[:, :, 0].any(axis=1) & ~crowded


def listings(evidence: Evidence, context: Context, ranked: Ranked, k: int) -> list[Listing]:
    """Each user's first k. Scores are relative to the best; one that the rules moved takes its place's."""
    users = np.arange(len(ranked.order))[:, None]
    slots = ranked.candidates[users, ranked.order[:, :k]]
    logits = np.sort(np.maximum(ranked.logits, -1e30))[:, ::-1][:, :k]
    columns = (
        evidence.table.names[slots].tolist(),
        np.exp(logits - logits[:, :1]).tolist(),
        context.personal.tolist(),
        evidence.table.blocked_from[slots].min(axis=1, initial=np.inf).tolist(),
    )
    lists = list(map(Listing, *columns))
    if (slots < 0).any():
        for listing, length in zip(lists, (slots >= 0).sum(axis=1).tolist(), strict=True):
            del listing.items[length:], listing.scores[length:]
    return lists
