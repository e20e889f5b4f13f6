"""Scorers describe: what they say about each candidate, laid out as the named features of a blend."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from stream_rec.compiled import bare, kernel
from stream_rec.engine.context import Context
from stream_rec.engine.scorers import SCORERS
from stream_rec.engine.scorers.base import Focus, Scorer, rough_log2
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.table import FANS


def full_names(scorer: Scorer, features: Iterable[str]) -> list[str]:
    return [f"{scorer.name}.{feature}" for feature in features]


# Each feature's name, and that of the scorer that it belongs to.
_SCORES = {name: scorer.name for scorer in SCORERS for name in full_names(scorer, scorer.scores)}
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
    for scorer in SCORERS
    for name, score in zip(scorer.peaks, full_names(scorer, scorer.peaks.values()), strict=True)
}

NAMES = (*OWNERS, *_SITUATION, *_PEAKS)
ROW = {name: row for row, name in enumerate(NAMES)}
_FLEETING = {name for scorer in SCORERS for name in full_names(scorer, scorer.fleeting)}
LASTING = np.array([name in OWNERS and name.removesuffix(".log") not in _FLEETING for name in NAMES])


# Columns of a scorer's layout, which has a line for each feature that it describes: the rows of the feature
# itself, of its logarithm and of its peak. A fact has neither of the last two, and -1 stands for none.
_OWN_ROW, _LOG_ROW, _PEAK_ROW = range(3)


def _layout(scorer: Scorer) -> np.ndarray:
    peaks = {score: ROW[name] for name, score in _PEAKS.items()}
    names = full_names(scorer, scorer.scores + scorer.facts)
    return np.array([(ROW[name], ROW.get(f"{name}.log", -1), peaks.get(name, -1)) for name in names])


_LAYOUTS = [(scorer, _layout(scorer)) for scorer in SCORERS]


class _Habits(NamedTuple):
    """The fields of `Context` that the situation is read from."""

    recent: np.ndarray
    seconds: np.ndarray
    likes: np.ndarray


def describe(
    evidence: Evidence, context: Context, candidates: np.ndarray, focus: Focus = (), unread: Focus = ()
) -> np.ndarray:
    """(users, NAMES, candidates) float32. The `unread` scorers are not asked, and count as silent."""
    users, width = candidates.shape
    features = np.empty((users, len(NAMES), width), np.float32)
    for scorer, layout in _LAYOUTS:
        asked = scorer.serves(focus) and scorer.name not in unread
        said = scorer.describe(evidence, context, candidates) if asked else None
        shape = users, len(layout), width
        if said is None:
            said = np.zeros(shape, np.float32)
        elif said.shape != shape:
            raise ValueError(f"The scorer {scorer.name} gave features of shape {said.shape}, not {shape}.")
        _place(features, np.ascontiguousarray(said, np.float32), layout)
    habits = _Habits(context.recent, context.seconds, context.likes)
    _add_situation(features, len(OWNERS), bare(habits), evidence.table.stats)
    return features


@kernel(fastmath=True, error_model="numpy")
def _place(features: np.ndarray, said: np.ndarray, layout: np.ndarray) -> None:
    """Copy what one scorer `said` (users, n, width) into features (users, NAMES, width), by its `layout`.

    A score is divided by its best on the way, and its logarithm and its peak are filled in.
    """
    width, bits = said.shape[2], said.view(np.int32)
    for user in range(len(said)):
        for line in range(len(layout)):
            given, own = said[user, line], features[user, layout[line, _OWN_ROW]]
            if layout[line, _LOG_ROW] < 0:
                for c in range(width):
                    own[c] = given[c]
                continue
            # Positive floats order as their bits do, and a maximum of integers compiles to vector code.
            top = np.int32(0)
            for c in range(width):
                top = max(top, bits[user, line, c])
            best = np.int32(top).view(np.float32)
            if layout[line, _PEAK_ROW] >= 0:
                features[user, layout[line, _PEAK_ROW]].fill(rough_log2(best + 1e-3))
            scale, log = np.float32(1 / (best + 1e-9)), features[user, layout[line, _LOG_ROW]]
            for c in range(width):
                own[c] = max(given[c], np.float32(0)) * scale
            for c in range(width):
                log[c] = rough_log2(own[c] + np.float32(1 / 64))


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
