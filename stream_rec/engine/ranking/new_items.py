"""Scoring the items that the blend knows too little about, by how well their content suits the user.

The blend is learned from what users took, and they took what they were shown. It therefore gives an item
without users almost no chance, whatever that item is.
"""

from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.context import Context
from stream_rec.engine.ranking.features import ROW
from stream_rec.engine.ranking.rules import SAFE_PLACES, Scored
from stream_rec.engine.scorers import borrowed
from stream_rec.engine.state.content import age_if_new
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.table import CRITICS, FANS, GAIN, SEEN
from stream_rec.engine.state.trends import standing

# An item's promise is a logit: that of its borrowed vector, its match, and the logarithm of its match.
BORROWED, MATCH, LOG_MATCH = 0.85, 1.0, 0.25
YARDSTICK = 8  # the user's best items, with whose mean promise that of a new one is compared
PAR_PLACES = 8  # how far below SAFE_PLACES an item goes whose promise is just that
SPACING = 1.6  # each further new item goes at least this many times as far down the list
IGNORED = 0.1  # what a user who was shown an item in vain counts against it, where a skip counts 1
MAX_MERIT = 8.0
_MATCH_ROW = ROW["content.match"]


class _Standing(NamedTuple):
    """What tells whether an item is new, and how it is doing."""

    stats: np.ndarray
    arrivals: np.ndarray
    clock: float
    usual_weight: float  # of `Trends`


def score_new_items(evidence: Evidence, context: Context, scored: Scored, raising: bool) -> np.ndarray | None:
    """Order the candidates that nobody has acted on by promise, and if `raising` raise the best new ones.

    Changes the logits in place, and flags (users, width) those that were raised.
    """
    if not evidence.content.described:
        return None
    candidates, features, logits = scored
    trends = evidence.trends
    items = _Standing(evidence.table.stats, evidence.content.arrivals, trends.clock.now, trends.usual_weight)
    logits[candidates < 0] = -np.inf
    ascending = np.sort(logits)
    judged, merits = _choose(items, scored, ascending, context.personal)
    if judged.max() < 0:
        return None
    expected = borrowed.logits(evidence, context, judged)
    promise = _promise(features, judged, np.zeros_like(logits) if expected is None else expected)
    if expected is not None:
        _order_untried(items.stats, judged, promise, expected, logits)
    return _raise(promise, merits, judged, logits, ascending) if raising else None


@kernel(inline="always")
def _untried(stats: np.ndarray, slot: int) -> bool:
    return slot >= 0 and stats[slot, FANS] + stats[slot, CRITICS] == 0


@kernel(error_model="numpy")
def _choose(
    items: _Standing, scored: Scored, ascending: np.ndarray, personal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The candidates whose promise is needed, -1 for the others, and their merits: both (users, width).

    A new item that matches the user has a merit of 1, and more or less as users take to it or do not. One
    user alone cannot raise it. The merit is -1 for an item of the yardstick, and otherwise 0.
    """
    stats, arrivals, clock, usual_weight = items
    candidates, features, logits = scored
    judged, merits = np.full(candidates.shape, -1, np.int32), np.zeros(candidates.shape, np.float32)
    for user in np.flatnonzero(personal):
        best, needed = ascending[user, max(candidates.shape[1] - YARDSTICK, 0)], False
        for c in range(candidates.shape[1]):
            slot = candidates[user, c]
            if slot < 0:
                continue
            if logits[user, c] >= best:
                merits[user, c] = -1
            elif features[user, _MATCH_ROW, c] > 0 and age_if_new(stats, arrivals, clock, slot) >= 0:
                fans, critics = stats[slot, FANS], stats[slot, CRITICS]
                praise = max(stats[slot, GAIN] * standing(stats, slot, usual_weight) - 1, 0) * (fans > 1)
                doubt = critics + IGNORED * max(stats[slot, SEEN] - fans - critics, 0)
                merits[user, c] = min((2 + praise) / (2 + doubt), MAX_MERIT)
            if merits[user, c] > 0 or _untried(stats, slot):
                judged[user, c], needed = slot, True
        for c in range(candidates.shape[1]):
            if needed and merits[user, c] < 0:
                judged[user, c] = candidates[user, c]
    return judged, merits


@kernel(fastmath=True)
def _promise(features: np.ndarray, judged: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """(users, width), from the features and the borrowed logits of the candidates that are `judged`."""
    promise = np.zeros(judged.shape, np.float32)
    for user in range(len(judged)):
        for c in range(judged.shape[1]):
            if judged[user, c] >= 0:
                match = features[user, _MATCH_ROW, c]
                promise[user, c] = (
                    BORROWED * expected[user, c] + MATCH * match + LOG_MATCH * np.log(match + 0.02)
                )
    return promise


@kernel
def _order_untried(
    stats: np.ndarray, judged: np.ndarray, promise: np.ndarray, expected: np.ndarray, logits: np.ndarray
) -> None:
    """Give the most promising of each user's untried items the best logit among them, and the others less.

    A user of whom the borrowed vectors have `expected` nothing keeps the blend's order.
    """
    for user in range(len(judged)):
        top_logit, top_promise, informed = -np.inf, -np.inf, False
        for c in range(judged.shape[1]):
            if _untried(stats, judged[user, c]):
                top_logit, top_promise = max(top_logit, logits[user, c]), max(top_promise, promise[user, c])
                informed |= expected[user, c] != 0
        for c in range(judged.shape[1]):
            if informed and _untried(stats, judged[user, c]):
                logits[user, c] = top_logit + promise[user, c] - top_promise


@kernel(error_model="numpy")
def _raise(
    promise: np.ndarray, merits: np.ndarray, judged: np.ndarray, logits: np.ndarray, ascending: np.ndarray
) -> np.ndarray:
    """Raise each user's new items to the logits of the places that they have earned. Flags those that rose.

    Chances fall off about as 1 / place, so twice the promised chance or twice the merit halves the way down.
    """
    width = logits.shape[1]
    raised, depths = np.zeros(logits.shape, np.bool_), np.empty(width, np.float32)
    for user in range(len(logits)):
        par, count = 0.0, 0
        for c in range(width):
            if merits[user, c] < 0:
                par, count = par + promise[user, c], count + 1
        for c in range(width):
            depths[c] = np.inf
            if merits[user, c] > 0:
                depths[c] = PAR_PLACES * np.exp(par / count - promise[user, c]) / merits[user, c]
        earliest = 0.0
        while True:
            c = int(depths.argmin())
            earned = max(SAFE_PLACES + depths[c], earliest)
            if not earned < width - 1:
                break
            above, below = ascending[user, width - int(earned)], ascending[user, width - 1 - int(earned)]
            if logits[user, c] < below < above:
                logits[user, c], raised[user, c] = (above + below) / 2, True
            depths[c], earliest = np.inf, SPACING * earned
    return raised
