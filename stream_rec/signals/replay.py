"""The deltas that stored events gave when they arrived, each seeing only its user's past."""

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.signals.deltas import SplitDeltas, add_difference, add_tick, grown, new_tally
from stream_rec.signals.records import Int, Profiles
from stream_rec.signals.votes import cast_vote, note_newcomers
from stream_rec.signals.weights import SignalTable


class VoteReplay:
    """Casts the votes of `history` again, one event at a time. The stored votes know the future."""

    def __init__(self, history: Profiles, table: SignalTable) -> None:
        self._history, self._table = history, table
        self._votes = np.zeros((2, len(history.records)), np.uint16)

    def deltas(self, positions: np.ndarray) -> SplitDeltas:
        """One entry for each of these positions in `history.records`. Give each user's once, in order."""
        records, starts = self._history.records, self._history.starts
        owners = np.searchsorted(starts, positions, side="right") - 1
        deltas = SplitDeltas(*_replay(records, starts[owners], positions, self._votes, self._table))
        deltas.set_voters(owners)
        return deltas


@kernel
def _replay(
    records: np.ndarray, lows: np.ndarray, positions: np.ndarray, votes: np.ndarray, table: SignalTable
) -> tuple[np.ndarray, ...]:
    """The fields of `SplitDeltas`. The profile of event e begins at `lows[e]`.

    `votes` is (2, records): the votes so far, twice, so that one row can be changed and compared.
    """
    tally, ends = new_tally(np.int64(len(positions))), np.zeros((len(positions) + 1, 2), np.int64)
    following = np.empty(len(records), np.int32)
    for event in range(len(positions)):
        so_far = slice(lows[event], positions[event] + 1)
        past, old, new = records[so_far], votes[0][so_far], votes[1][so_far]
        item = past[-1]["item"]
        first: Int = np.int64(-1)
        for at in range(len(past) - 1, -1, -1):
            if past[at]["item"] == item:
                following[at], first = first, at
        begin = cast_vote(past, first, following, new, table)
        note_newcomers(past, new, begin)
        while not add_difference(tally, past, old, new, begin):
            tally = grown(tally)
        if not new[-1]:
            add_tick(tally, past[-1])
        for at in range(begin, len(past)):
            old[at] = new[at]
        ends[event + 1, 0], ends[event + 1, 1] = tally.used[0], tally.used[1]
    return tally.hits[: tally.used[0]], tally.chain[: tally.used[1]], ends
