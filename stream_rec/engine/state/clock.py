"""The stream's own time, which drives all decay, so that an old log works as well as a live one."""

import numpy as np

from stream_rec.compiled import kernel

QUORUM = 9


class StreamClock:
    """The median time of the last QUORUM different voters, never moving back. 0 until two have voted.

    One user, whatever times they send, holds one vote and so cannot move it.
    """

    def __init__(self) -> None:
        self.now = 0.0
        self.votes = np.full((QUORUM, 2), -1, np.int64)  # (voter, second), the latest first

    def advance(self, voters: np.ndarray, seconds: np.ndarray) -> None:
        self.now = _advance(self.votes, self.now, voters.astype(np.int64), seconds.astype(np.int64))


@kernel
def _advance(votes: np.ndarray, now: float, voters: np.ndarray, seconds: np.ndarray) -> float:
    """Let each voter replace their entry of `votes`, or else the oldest. Returns the new time."""
    for i in range(len(voters)):
        at = 0
        while at < QUORUM - 1 and votes[at, 0] != voters[i]:
            at += 1
        for j in range(at, 0, -1):
            votes[j, 0], votes[j, 1] = votes[j - 1, 0], votes[j - 1, 1]
        votes[0, 0], votes[0, 1] = voters[i], seconds[i]
        if seconds[i] <= now:
            continue
        cast = 0
        for j in range(QUORUM):
            cast += votes[j, 0] >= 0
        for j in range(cast):
            if votes[j, 1] > now:
                support = 0
                for other in range(cast):
                    support += votes[other, 1] >= votes[j, 1]
                if support >= 2 and 2 * support > cast:
                    now = float(votes[j, 1])
    return now
