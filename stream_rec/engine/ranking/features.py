"""What each scorer says about each candidate, as named features for a blend."""

from typing import Any

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.ranking.context import PAIR_VIEWS, TASTE_DISLIKED, TASTE_RECENT, Context
from stream_rec.engine.ranking.evidence import Evidence
from stream_rec.engine.state.neighbours import KINDS
from stream_rec.engine.state.table import BORN, CRITICS, FANS, GAIN, NEWEST, PASSED, TREND
from stream_rec.engine.state.trends import MAX_LEAD_SECONDS, SPANS
from stream_rec.engine.vectors.products import dots

PAIR_SOURCES = 10  # how many of the latest items have their co-occurrence rows read

# A name begins with its scorer. Each score is divided by the best among the candidates, so it runs
# from 0 to 1, and enters a second time as a logarithm.
SCORES = (
    *(f"cooccurrence.{view}.{kind}" for view in PAIR_VIEWS for kind in KINDS),
    *(f"trending.{span}" for span in SPANS),
    *(f"trending.{span}.met" for span in SPANS[: FANS - PASSED]),
    "trending.confirmed",
    "popularity.users",
    "content.match",
    "factors.lasting",
    "factors.recent",
    "factors.alike",
    "sequence.chance",
    "history.strength",
)
FACTS = (
    "popularity.level",
    "popularity.signal",
    "popularity.critics",
    "popularity.relative",
    "trending.age",
    "trending.idle",
    "factors.known",
    "factors.disliked",
    "sequence.logit",
)
# The same for all of a user's candidates: they tell the blend which scorers to trust.
SITUATION = ("user.likes", "user.gap", "user.span", "user.last_level", "user.best_after", "user.best_trend")
NAMES = (*SCORES, *(f"{name}.log" for name in SCORES), *FACTS, *SITUATION)
ROW = {name: row for row, name in enumerate(NAMES)}

_PAIRS = len(PAIR_VIEWS) * len(KINDS)
_SCORES, _FACTS, _SITUATION = len(SCORES), ROW[FACTS[0]], ROW[SITUATION[0]]
_TRENDS, _USERS, _AFTER = ROW["trending.15m"], ROW["popularity.users"], ROW["cooccurrence.recent.after"]


def describe(evidence: Evidence, context: Context, candidates: np.ndarray) -> np.ndarray:
    """(users, NAMES, candidates) float32."""
    features = np.zeros((len(candidates), len(NAMES), candidates.shape[1]), np.float32)
    sources, weights = context.recent[:, :PAIR_SOURCES].copy(), context.weights[:, :, :PAIR_SOURCES].copy()
    features[:, :_PAIRS] = evidence.neighbours.scores(sources, weights, candidates)
    features[:, ROW["trending.confirmed"]] = evidence.trends.trending(candidates)
    if context.terms is not None and context.term_weights is not None:
        scores = evidence.content.scores(context.terms, context.term_weights, candidates)
        features[:, ROW["content.match"]] = scores[:, 0]
    if context.tastes is not None and context.intents is not None:
        _describe_vectors(features, evidence, context.tastes, context.intents, candidates)
    if context.returning.any():
        features[:, ROW["history.strength"]] = own_values(
            evidence, context, context.rows["strength"] * context.returning, candidates
        )
    trends = evidence.trends
    user = (context.recent, context.seconds, context.likes.copy())
    _complete(features, candidates, evidence.table.stats, trends.fading(), trends.clock.now, *user)
    return features


def own_values(
    evidence: Evidence, context: Context, values: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """For each candidate, the value of its row in that user's profile; 0 if it has none."""
    values = values.astype(np.float32, copy=False)
    return _own_values(context.slots, context.starts, values, candidates, evidence.scratch)


def _describe_vectors(
    features: np.ndarray, evidence: Evidence, tastes: np.ndarray, intents: np.ndarray, candidates: np.ndarray
) -> None:
    model, rows = evidence.model, evidence.table.model_rows[candidates]
    known, inverse = rows >= 0, model.inverse_lengths[rows]
    products = dots(model.folded, rows, tastes)
    features[:, ROW["factors.lasting"] : ROW["factors.recent"] + 1] = products[:, : TASTE_RECENT + 1]
    features[:, ROW["factors.alike"]] = products[:, TASTE_RECENT] * inverse
    features[:, ROW["factors.known"]] = known
    disliked = tastes[:, TASTE_DISLIKED]
    length = np.sqrt((disliked * disliked).sum(axis=1, keepdims=True)) + 1e-9
    features[:, ROW["factors.disliked"]] = products[:, TASTE_DISLIKED] * inverse / length
    logits = np.where(known, dots(model.sequence.vectors, rows, intents[:, None])[:, 0], -1e9)
    logits = np.maximum(logits - logits.max(axis=1, keepdims=True), -12) * known
    features[:, ROW["sequence.logit"]] = logits
    features[:, ROW["sequence.chance"]] = np.exp(logits) * known


@kernel
def _own_values(
    slots: np.ndarray, starts: np.ndarray, values: np.ndarray, candidates: np.ndarray, scratch: np.ndarray
) -> np.ndarray:
    found = np.zeros(candidates.shape, np.float32)
    for user in range(len(candidates)):
        for row in range(starts[user], starts[user + 1]):
            scratch[slots[row]] = row + 1 if slots[row] >= 0 else 0
        for c in range(candidates.shape[1]):
            if scratch[candidates[user, c]]:
                found[user, c] = values[scratch[candidates[user, c]] - 1]
        for row in range(starts[user], starts[user + 1]):
            scratch[slots[row]] = 0
    return found


@kernel
def _log2(x: Any) -> Any:
    """Read off the bits of the float: exact at powers of two, linear in between, and very fast."""
    return np.float32(np.float32(x).view(np.int32) - (127 << 23)) * np.float32(2.0**-23)


@kernel(fastmath=True, error_model="numpy")
def _complete(
    features: np.ndarray,
    candidates: np.ndarray,
    stats: np.ndarray,
    fading: np.ndarray,
    now: float,
    recent: np.ndarray,
    seconds: np.ndarray,
    likes: np.ndarray,
) -> None:
    """Add what the item table says and the user's situation, then scale the scores and take their logs."""
    width, latest = candidates.shape[1], now + MAX_LEAD_SECONDS
    bits = features.view(np.int32)
    situation = np.empty(len(SITUATION), np.float32)
    for user in range(len(features)):
        out = features[user]
        held, usual = 0, 0.0
        while held < recent.shape[1] and recent[user, held] >= 0:
            usual += _log2(stats[recent[user, held], FANS] + 1)
            held += 1
        usual /= max(held, 1)
        for c in range(width):
            slot = candidates[user, c]
            fans, critics = stats[slot, FANS], stats[slot, CRITICS]
            for span in range(len(SPANS)):
                out[_TRENDS + span, c] = max(stats[slot, TREND + span] * fading[span], 1e-12)
            for span in range(FANS - PASSED):
                met = stats[slot, TREND + span] + stats[slot, PASSED + span]
                out[_TRENDS + len(SPANS) + span, c] = max(met * fading[span], 1e-12)
            out[_USERS, c] = fans
            level = _log2(fans + 1)
            out[_FACTS, c] = level
            out[_FACTS + 1, c] = (stats[slot, GAIN] + 0.6) / (fans + 2)
            out[_FACTS + 2, c] = critics / (fans + critics + 2)
            out[_FACTS + 3, c] = abs(level - usual)
            # An item without events counts as born this moment.
            born = stats[slot, BORN] or latest
            out[_FACTS + 4, c] = _log2(latest + 60 - born)
            out[_FACTS + 5, c] = _log2(latest + 60 - max(stats[slot, NEWEST], born))
        situation[0] = _log2(likes[user] + 1.0)
        situation[1] = _log2(seconds[user, 0] - seconds[user, min(1, max(held - 1, 0))] + 1.0)
        situation[2] = _log2(seconds[user, 0] - seconds[user, min(5, max(held - 1, 0))] + 1.0)
        situation[3] = _log2(stats[recent[user, 0], FANS] + 1)
        for row in range(_SCORES):
            # Positive floats order as their bits do, and a maximum of integers compiles to vector code.
            top = np.int32(0)
            for c in range(width):
                top = max(top, bits[user, row, c])
            best = np.int32(top).view(np.float32)
            if row in (_AFTER, _TRENDS):
                situation[4 if row == _AFTER else 5] = _log2(best + 1e-3)
            scale = np.float32(1 / (best + 1e-9))
            for c in range(width):
                out[row, c] = max(out[row, c], np.float32(0)) * scale
            for c in range(width):
                out[_SCORES + row, c] = _log2(out[row, c] + np.float32(1 / 64))
        for fact in range(len(SITUATION)):
            for c in range(width):
                out[_SITUATION + fact, c] = situation[fact]
