"""Each item's recent users, at several half-lives."""

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.context import Context
from stream_rec.engine.offers import Proposal, same_for_all
from stream_rec.engine.scorers.base import Clues, Focus, Scorer, rough_log2
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.table import BORN, FANS, NEWEST, PASSED, TREND
from stream_rec.engine.state.trends import PASSED_SPANS, SPANS

_MET_SPANS = SPANS[:PASSED_SPANS]  # those for which the table also counts the users who passed an item over
SCORES = (
    *SPANS,  # the users who liked it
    *(f"{span}.met" for span in _MET_SPANS),  # those and the users who did not: a sign of what is being shown
    "confirmed",  # `Trends.trending`, which no single user can raise
)
FACTS = ("age", "idle")  # logarithms of the seconds since its first event, and since its newest user
_ROWS = len(SCORES + FACTS)
_LIKED, _MET = 0, len(SPANS)  # the first row of each run of spans
_CONFIRMED, _AGE, _IDLE = range(_MET + len(_MET_SPANS), _ROWS)
_FRESH_SECONDS = 3600.0  # added to every age, so that the newest items do not differ by their seconds
_BOARD = 0  # of `Trends.leaders`


def offer(evidence: Evidence, context: Context, focus: Focus) -> Proposal | None:
    """To everyone where trending is the focus, and otherwise to the users of whom nothing is known."""
    users = len(context.personal)
    if "popularity" in focus or ("trending" not in focus and np.count_nonzero(context.personal) == users):
        return None
    leaders = same_for_all(evidence.trends.leaders()[:, _BOARD], users)
    return Proposal(leaders, 1 if "trending" in focus else ~context.personal)


def describe(evidence: Evidence, context: Context, candidates: np.ndarray) -> np.ndarray:
    trends = evidence.trends
    said = _describe(evidence.table.stats, trends.fading(), trends.clock.now + _FRESH_SECONDS, candidates)
    said[:, _CONFIRMED] = trends.trending(candidates)
    return said


def reasons(evidence: Evidence, context: Context, clues: Clues) -> list[str | None]:
    users = evidence.table.stats[clues.slots[0], FANS].tolist()
    return ["trending now" if fans > 1 else None for fans in users]


@kernel(fastmath=True, error_model="numpy")
def _describe(stats: np.ndarray, fading: np.ndarray, latest: float, candidates: np.ndarray) -> np.ndarray:
    """(users, SCORES + FACTS, width) for candidates of (users, width), with `confirmed` left to fill.

    `fading` is `Trends.fading`, and `latest` the time that ages are measured from.
    """
    said = np.empty((len(candidates), _ROWS, candidates.shape[1]), np.float32)
    for user in range(len(candidates)):
        for c in range(candidates.shape[1]):
            slot = candidates[user, c]
            for span in range(len(SPANS)):
                said[user, _LIKED + span, c] = max(stats[slot, TREND + span] * fading[span], 1e-12)
            for span in range(len(_MET_SPANS)):
                met = stats[slot, TREND + span] + stats[slot, PASSED + span]
                said[user, _MET + span, c] = max(met * fading[span], 1e-12)
            # An item without events counts as born this moment.
            born = stats[slot, BORN] or latest
            said[user, _AGE, c] = rough_log2(latest + 60 - born)
            said[user, _IDLE, c] = rough_log2(latest + 60 - max(stats[slot, NEWEST], born))
    return said


SCORER = Scorer(
    name="trending",
    scores=SCORES,
    facts=FACTS,
    peaks={"best_trend": "15m"},
    recipe={"confirmed": 1.0},
    default_weight=0.2,
    offer=offer,
    describe=describe,
    reasons=reasons,
)
