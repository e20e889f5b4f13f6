"""Scoring the items that the blend knows too little about, by how well their content suits the user.

The blend is learned from what users took, and they took what they were shown. It therefore gives an item
without users almost no chance, whatever that item is.
"""

from typing import NamedTuple

import numpy as np

from stream_rec.compiled import bare, kernel
from stream_rec.engine.context import Context
from stream_rec.engine.ranking.rules import MATCH_ROW, SAFE_PLACES, Scored
from stream_rec.engine.scorers import borrowed
from stream_rec.engine.state.content import NEW_USERS, new_since
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.table import BORN, CRITICS, FANS, GAIN, SEEN
from stream_rec.engine.state.trends import standing

# An item's promise is a logit: that of its borrowed vector, its match, and the logarithm of its match.
BORROWED, MATCH, LOG_MATCH = 0.85, 1.0, 0.25
YARDSTICK = 8  # the user's best items, with whose mean promise that of a new one is compared
PAR_PLACES = 8  # how far below SAFE_PLACES an item goes whose promise is just that
# And the furthest that the user's best match goes. The borrowed vectors think little of a term that only
# recent items have, such as this year's number, because those have had little time to find users.
MATCH_PLACES = 6
# Each further item that rises goes at least this many times as far down. Those that have done well stand in
# a line of their own, or they would leave no place for the others.
SPACING = 2.0
IGNORED = 0.1  # what a user who was shown an item in vain counts against it, where a skip counts 1
MAX_MERIT = 4.0


class _Standing(NamedTuple):
    """What tells whether an item is new, and how it is doing."""

    stats: np.ndarray
    arrivals: np.ndarray
    clock: float
    usual_weight: float  # of `Trends`


class _Chosen(NamedTuple):
    """The few candidates whose promise is needed, as arrays of (users, n) that fill from the left."""

    slots: np.ndarray  # -1 for none
    columns: np.ndarray  # among the candidates
    # `_merit` for a new item that matches the user, 0 for one that is only untried, and -1 for the yardstick.
    merits: np.ndarray
    untried: np.ndarray  # whether nobody has acted on it


def score_new_items(evidence: Evidence, context: Context, scored: Scored, raising: bool) -> np.ndarray | None:
    """Order the candidates that nobody has acted on by promise, and if `raising` raise the best new ones.

    Changes the logits in place, and flags (users, width) those that were raised.
    """
    content, trends = evidence.content, evidence.trends
    if not content.described:
        return None
    items = _Standing(evidence.table.stats, content.arrivals, trends.clock.now, trends.usual_weight)
    chosen = _Chosen(*_choose(bare(items), bare(scored), context.personal))
    if not chosen.slots.size:
        return None
    expected = borrowed.logits(evidence, context, chosen.slots)
    return _rescore(bare(scored), bare(chosen), expected, np.sort(scored.logits), raising)


@kernel
def _least_of_the_best(logits: np.ndarray) -> float:
    """The lowest of the YARDSTICK highest, in a fraction of the time of a sort."""
    best = np.full(YARDSTICK, -np.inf, np.float32)  # ascending
    for logit in logits:
        if logit > best[0]:
            at = 1
            while at < YARDSTICK and best[at] < logit:
                best[at - 1] = best[at]
                at += 1
            best[at - 1] = logit
    return best[0]


@kernel(inline="always")
def _merit(stats: np.ndarray, slot: int, usual_weight: float) -> float:
    """1, and more or less as users take to the item or do not. One user alone cannot raise it."""
    fans, critics = stats[slot, FANS], stats[slot, CRITICS]
    praise = max(stats[slot, GAIN] * standing(stats, slot, usual_weight) - 1, 0) * (fans > 1)
    doubt = critics + IGNORED * max(stats[slot, SEEN] - fans - critics, 0)
    return min((2 + praise) / (2 + doubt), MAX_MERIT)


@kernel(error_model="numpy")
def _choose(items: _Standing, scored: Scored, personal: np.ndarray) -> tuple[np.ndarray, ...]:
    """The fields of `_Chosen`, with nothing for a user who has no new or untried candidate.

    Also gives the empty columns a logit of minus infinity.
    """
    stats, arrivals, clock, usual_weight = items
    candidates, features, logits = scored
    users, width = candidates.shape
    slots, columns = np.full((users, width), -1, np.int32), np.empty((users, width), np.int32)
    merits, untried = np.empty((users, width), np.float32), np.empty((users, width), np.bool_)
    most = 0
    for user in range(users):
        wanted = False
        for c in range(width):
            if candidates[user, c] < 0:
                logits[user, c] = -np.inf
            else:
                wanted |= stats[np.uint32(candidates[user, c]), FANS] < NEW_USERS
        if not (wanted and personal[user]):
            continue
        least = _least_of_the_best(logits[user])
        count, wanted = 0, False
        for c in range(width):
            slot, leads = candidates[user, c], logits[user, c] >= least
            fans = stats[slot, FANS]
            if slot < 0 or (fans >= NEW_USERS and not leads):
                continue
            critics, merit = stats[slot, CRITICS], -1.0 if leads else 0.0
            since = new_since(fans, stats[slot, BORN], arrivals[slot], clock)
            if not leads and since >= 0 and features[user, MATCH_ROW, c] > 0:
                merit = _merit(stats, slot, usual_weight)
            slots[user, count], columns[user, count] = slot, c
            merits[user, count], untried[user, count] = merit, fans + critics == 0
            wanted |= merit > 0 or fans + critics == 0
            count += merit != 0 or fans + critics == 0
        slots[user, count * wanted : count + 1] = -1
        most = max(most, count * wanted)
    return slots[:, :most].copy(), columns[:, :most].copy(), merits[:, :most].copy(), untried[:, :most].copy()


@kernel(error_model="numpy")
def _rescore(
    scored: Scored, chosen: _Chosen, expected: np.ndarray, ascending: np.ndarray, raising: bool
) -> np.ndarray:
    """The work of `score_new_items`, given the borrowed logits of the chosen and each user's sorted logits.

    The most promising untried item gets the best logit among them, and the others less, unless the borrowed
    vectors expect nothing of this user. A new item then rises to the logit of the place that it has earned.
    Chances fall off about as 1 / place, so twice the promised chance or twice the merit halves the way down.
    """
    _, features, logits = scored
    slots, columns, merits, untried = chosen
    raised, width = np.zeros(logits.shape, np.bool_), logits.shape[1]
    promise, depths = np.empty(slots.shape[1], np.float32), np.empty(slots.shape[1], np.float32)
    earliest = np.empty(2)
    for user in range(len(slots)):
        count, par, leaders, top_logit, top_promise, informed = 0, 0.0, 0, -np.inf, -np.inf, False
        while count < slots.shape[1] and slots[user, count] >= 0:
            match, logit = features[user, MATCH_ROW, columns[user, count]], logits[user, columns[user, count]]
            promise[count] = (
                BORROWED * expected[user, count] + MATCH * match + LOG_MATCH * np.log(match + 0.02)
            )
            informed |= expected[user, count] != 0
            if merits[user, count] < 0:
                par, leaders = par + promise[count], leaders + 1
            if untried[user, count]:
                top_logit, top_promise = max(top_logit, logit), max(top_promise, promise[count])
            count += 1
        for at in range(count):
            c, merit, depths[at] = columns[user, at], merits[user, at], np.inf
            if informed and untried[user, at]:
                logits[user, c] = top_logit + promise[at] - top_promise
            if merit > 0:
                by_promise = PAR_PLACES * np.exp(par / leaders - promise[at]) / merit
                depths[at] = min(by_promise, MATCH_PLACES / features[user, MATCH_ROW, c] ** 2 / min(merit, 1))
        earliest[:] = 0  # for the items that have yet to do well, and for those that have
        while raising and count:
            at = int(depths[:count].argmin())
            c, depth, line = columns[user, at], depths[at], int(merits[user, at] > 1)
            if not SAFE_PLACES + depth < width - 1:
                break
            depths[at], place = np.inf, int(max(SAFE_PLACES + depth, earliest[line]))
            if place < width - 1:
                above, below = ascending[user, width - place], ascending[user, width - 1 - place]
                if logits[user, c] < below:
                    logits[user, c], raised[user, c] = (above + below) / 2, True
                    earliest[line] = SPACING * place
    return raised
