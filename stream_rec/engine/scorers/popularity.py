"""Each item's users of all time, how much they liked it, and how many did not."""

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.context import Context
from stream_rec.engine.offers import Proposal, same_for_all
from stream_rec.engine.scorers.base import Clues, Focus, Scorer, rough_log2
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.table import CRITICS, FANS, GAIN

SCORES = ("users",)
FACTS = (
    "level",  # the logarithm of its users
    "signal",  # their mean signal
    "critics",  # the share who skipped or disliked it
    "relative",  # how far its level is from that of the user's own items
)
_ROWS = len(SCORES + FACTS)
_USERS, _LEVEL, _SIGNAL, _CRITICS, _RELATIVE = range(_ROWS)
_BOARD = -1  # of `Trends.leaders`


def offer(evidence: Evidence, context: Context, focus: Focus) -> Proposal | None:
    if "popularity" not in focus:
        return None
    return Proposal(same_for_all(evidence.trends.leaders()[:, _BOARD], len(context.recent)), 1)


def describe(evidence: Evidence, context: Context, candidates: np.ndarray) -> np.ndarray:
    return _describe(evidence.table.stats, context.recent, candidates)


def reasons(evidence: Evidence, context: Context, clues: Clues) -> list[str | None]:
    return ["popular" if fans > 1 else None for fans in evidence.table.stats[clues.slots[0], FANS].tolist()]


@kernel(fastmath=True, error_model="numpy")
def _describe(stats: np.ndarray, recent: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """(users, SCORES + FACTS, width), from the users' recent slots and candidates of (users, width)."""
    said = np.empty((len(candidates), _ROWS, candidates.shape[1]), np.float32)
    for user in range(len(candidates)):
        held, usual = 0, 0.0
        while held < recent.shape[1] and recent[user, held] >= 0:
            usual += rough_log2(stats[recent[user, held], FANS] + 1)
            held += 1
        usual /= max(held, 1)
        for c in range(candidates.shape[1]):
            slot = candidates[user, c]
            fans, critics = stats[slot, FANS], stats[slot, CRITICS]
            level = rough_log2(fans + 1)
            said[user, _USERS, c] = fans
            said[user, _LEVEL, c] = level
            said[user, _SIGNAL, c] = (stats[slot, GAIN] + 0.6) / (fans + 2)
            said[user, _CRITICS, c] = critics / (fans + critics + 2)
            said[user, _RELATIVE, c] = abs(level - usual)
    return said


SCORER = Scorer(
    name="popularity",
    scores=SCORES,
    facts=FACTS,
    fleeting=("relative",),
    recipe={"users": 1.0},
    offer=offer,
    describe=describe,
    reasons=reasons,
)
