"""Scorers describe: what they say about each candidate, laid out as the named features of a blend."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.context import Context
from stream_rec.engine.scorers import SCORERS
from stream_rec.engine.scorers.base import Scorer, rough_log2
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.table import FANS


def full_names(scorer: Scorer, features: Iterable[str]) -> list[str]:
    return [f"{scorer.name}.{feature}" for feature in features]


# A blend's starting weights are drawn by position, so another order would move the published figures by
# chance. These scorers' scores come first, and the others follow as listed.
_LEADING = {"cooccurrence": -4, "trending": -3, "popularity": -2, "content": -1}
_IN_ORDER = sorted(SCORERS, key=lambda scorer: _LEADING.get(scorer.name, 0))

# Each feature's name, and that of the scorer that it belongs to.
_SCORES = {name: scorer.name for scorer in _IN_ORDER for name in full_names(scorer, scorer.scores)}
_LOGS = {f"{name}.log": owner for name, owner in _SCORES.items()}
_FACTS = {name: scorer.name for scorer in SCORERS for name in full_names(scorer, scorer.facts)}
OWNERS = _SCORES | _LOGS | _FACTS

# These belong to no scorer. They are the same for all of a user's candidates, and tell the blend which
# scorers to trust. All are logarithms.
_SITUATION = (
    "user.likes",
    "user.gap",  # the seconds between their last two items
    "user.span",  # and over their last six
    "user.last_level",  # the users of their last item
)
_LIKES, _GAP, _SPAN, _LAST_LEVEL = range(len(_SITUATION))
_PEAKS = {
    f"user.{name}": score
    for scorer in _IN_ORDER
    for name, score in zip(scorer.peaks, full_names(scorer, scorer.peaks.values()), strict=True)
}

NAMES = (*OWNERS, *_SITUATION, *_PEAKS)
ROW = {name: row for row, name in enumerate(NAMES)}


def _rows(scorer: Scorer, features: tuple[str, ...]) -> slice:
    begin = ROW[full_names(scorer, features)[0]] if features else 0
    return slice(begin, begin + len(features))


_PLACES = [(scorer, _rows(scorer, scorer.scores), _rows(scorer, scorer.facts)) for scorer in SCORERS]
# For each score, the row of its peak, or -1.
_PEAK_ROWS = np.full(len(_SCORES), -1)
_PEAK_ROWS[[ROW[score] for score in _PEAKS.values()]] = [ROW[name] for name in _PEAKS]


class _Habits(NamedTuple):
    """The fields of `Context` that the situation is read from."""

    recent: np.ndarray
    seconds: np.ndarray
    likes: np.ndarray


def describe(evidence: Evidence, context: Context, candidates: np.ndarray) -> np.ndarray:
    """(users, NAMES, candidates) float32."""
    features = np.empty((len(candidates), len(NAMES), candidates.shape[1]), np.float32)
    for scorer, scores, facts in _PLACES:
        said = scorer.describe(evidence, context, candidates)
        if said is None:
            features[:, scores] = features[:, facts] = 0
        elif scorer.facts:
            features[:, scores] = said[:, : len(scorer.scores)]
            features[:, facts] = said[:, len(scorer.scores) :]
        else:
            features[:, scores] = said
    _scale_scores(features, _PEAK_ROWS)
    habits = _Habits(context.recent, context.seconds, context.likes)
    _add_situation(features, len(OWNERS), habits, evidence.table.stats)
    return features


@kernel(fastmath=True, error_model="numpy")
def _scale_scores(features: np.ndarray, peak_rows: np.ndarray) -> None:
    """In features of (users, NAMES, width), divide each score by its best, and fill its log and its peak.

    `peak_rows` has an entry for each score. The scores are the first rows, and their logs the next.
    """
    scores, width = len(peak_rows), features.shape[2]
    bits = features.view(np.int32)
    for user in range(len(features)):
        out = features[user]
        for row in range(scores):
            # Positive floats order as their bits do, and a maximum of integers compiles to vector code.
            top = np.int32(0)
            for c in range(width):
                top = max(top, bits[user, row, c])
            best = np.int32(top).view(np.float32)
            if peak_rows[row] >= 0:
                out[peak_rows[row]].fill(rough_log2(best + 1e-3))
            scale = np.float32(1 / (best + 1e-9))
            score, log = out[row], out[scores + row]
            for c in range(width):
                score[c] = max(score[c], np.float32(0)) * scale
            for c in range(width):
                log[c] = rough_log2(score[c] + np.float32(1 / 64))


@kernel(fastmath=True)
def _add_situation(features: np.ndarray, first_row: int, habits: _Habits, stats: np.ndarray) -> None:
    """In features of (users, NAMES, width), fill the rows of _SITUATION, which begin at `first_row`."""
    recent, seconds, likes = habits
    for user in range(len(features)):
        oldest = 0
        while oldest + 1 < recent.shape[1] and recent[user, oldest + 1] >= 0:
            oldest += 1
        out = features[user, first_row:]
        out[_LIKES].fill(rough_log2(likes[user] + 1.0))
        out[_GAP].fill(rough_log2(seconds[user, 0] - seconds[user, min(1, oldest)] + 1.0))
        out[_SPAN].fill(rough_log2(seconds[user, 0] - seconds[user, min(5, oldest)] + 1.0))
        out[_LAST_LEVEL].fill(rough_log2(stats[recent[user, 0], FANS] + 1))
