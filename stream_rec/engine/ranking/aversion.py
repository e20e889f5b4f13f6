"""How far a candidate sinks, in logits, for what the user turned down."""

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.context import LIKED, Context
from stream_rec.engine.ranking.likeness import likeness
from stream_rec.engine.state.evidence import Evidence

LIKENESS_LOGITS = 4.0  # for being just like a disliked item
FREE_REFUSALS = 3  # of one tag in a row. So few happen by chance
REFUSAL_LOGITS = 0.4  # for each further one


def aversion(evidence: Evidence, context: Context, candidates: np.ndarray) -> np.ndarray | None:
    """(users, width), or None if no user has turned anything down."""
    strengths = context.strengths[:, None, LIKED:]
    if not np.count_nonzero(strengths):
        return None
    # Squared, so that one skip is weak evidence and repeated skips or a dislike are strong.
    disliked, severity = context.latest[:, LIKED:].copy(), np.minimum(strengths**2, 1)
    logits = LIKENESS_LOGITS * likeness(evidence, disliked, severity, candidates)[:, 0]
    if np.count_nonzero(strengths[:, 0, FREE_REFUSALS]):
        tags = evidence.columns.words("tags", str.casefold)
        _add_for_tags(logits, (tags.begins, tags.ends, tags.codes), context.met, context.refused, candidates)
    return logits


@kernel
def _add_for_tags(
    logits: np.ndarray,
    tags: tuple[np.ndarray, np.ndarray, np.ndarray],
    met: np.ndarray,
    refused: np.ndarray,
    candidates: np.ndarray,
) -> None:
    """Add to `logits` (users, width) for each of a candidate's tags that has a long run of refusals.

    A tag's run is the number of the user's `met` items with it that are newer than any such liked one.
    The tags add up, so that one which every item has cannot hide the others.
    Slot s has the tags `codes[begins[s]:ends[s]]`.
    """
    begins, ends, codes = tags
    for user in range(len(candidates)):
        room = 0
        for slot in met[user]:
            room += ends[slot] - begins[slot]
        known, runs, count = np.empty(room, np.int32), np.zeros(room, np.int32), 0
        for age in range(met.shape[1] - 1, -1, -1):
            for code in codes[begins[met[user, age]] : ends[met[user, age]]]:
                known[count], at = code, 0
                while known[at] != code:
                    at += 1
                count += at == count
                runs[at] = runs[at] + 1 if refused[user, age] else 0
        sore = np.flatnonzero(runs > FREE_REFUSALS)
        if not len(sore):
            continue
        for c in range(candidates.shape[1]):
            for code in codes[begins[candidates[user, c]] : ends[candidates[user, c]]]:
                for tag in sore:
                    if known[tag] == code:
                        logits[user, c] += REFUSAL_LOGITS * (runs[tag] - FREE_REFUSALS)
