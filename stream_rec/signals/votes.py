"""What a user adds to the shared counts: one vote on each item, which follows their present signal.

A vote lies in the `vote` field of one of the item's records, and counts at that record's time. The shared
counts are the sum of all stored votes, so whatever changes a profile also takes back what it no longer says.
"""

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.schema.profiles import BOT, GONE, UNDONE
from stream_rec.signals.records import Int
from stream_rec.signals.weights import SignalTable, strength_of, weight_of

# The low four bits of a vote. The others hold a fan's strength, up to 1, in GAIN_STEPS.
FAN = 1  # the strength is positive. The vote is on the first positive event, and is paired
CRITIC = 2  # the strength is negative. The vote is on the first negative event
SEEN = 4  # in every vote: the user has some event on the item
NEWCOMER = 8  # a fan who had no history yet
VOTE_BITS, GAIN_STEPS = 4, 4000

# A user has a history once they have liked this many items, and that long ago.
HISTORY_ITEMS, HISTORY_SECONDS = 3, 3600

_UNCOUNTED = BOT | GONE | UNDONE


@kernel
def cast_vote(
    records: np.ndarray, first: Int, following: np.ndarray, votes: np.ndarray, table: SignalTable
) -> Int:
    """Work out one item's vote from its records, which run from `first` along `following` until -1.

    `votes` (uint16) has an entry for each record, and is changed in place. Returns the first position
    that changed, or the number of records. `note_newcomers` must follow from there.
    """
    strength = strength_of(records, first, following, np.int64(_UNCOUNTED), table)
    vote = SEEN | (CRITIC if strength < 0 else 0)
    if strength > 0:
        vote |= FAN | round(min(strength, 1.0) * GAIN_STEPS) << VOTE_BITS
    changed: Int = np.int64(len(records))
    at = first
    while at >= 0:
        fits = strength == 0 or weight_of(records[at], table.weights) * strength > 0
        own = vote if fits and not records[at]["flags"] & _UNCOUNTED else 0
        if own != votes[at] & ~NEWCOMER:
            votes[at], changed = own, min(changed, at)
        if own:
            vote = 0
        at = following[at]
    return changed


@kernel
def note_newcomers(records: np.ndarray, votes: np.ndarray, begin: Int) -> None:
    """Set or clear NEWCOMER in one user's `votes`, from position `begin` on."""
    fans, established = 0, np.int64(1) << 40
    for at in range(len(records)):
        fans += votes[at] & FAN
        if fans == HISTORY_ITEMS:
            established = np.int64(records[at]["second"]) + HISTORY_SECONDS
            break
    for at in range(begin, len(records)):
        if votes[at] & FAN:
            votes[at] = votes[at] & ~NEWCOMER | (NEWCOMER if records[at]["second"] < established else 0)
