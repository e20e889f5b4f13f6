"""The edits of many long profiles at once, since a call into compiled code costs more than one's edits."""

from itertools import pairwise

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.signals.records import RECORD, Profiles, edits_between


def packed_edits(old: Profiles, new: Profiles, users: np.ndarray) -> list[bytes]:
    """For each of these users (int64), the bytes of `edits_between` their two profiles."""
    edits, ends = _edits_of_users(old.records, old.starts, new.records, new.starts, users)
    whole = edits.tobytes()
    return [whole[a:b] for a, b in pairwise((ends * RECORD.itemsize).tolist())]


@kernel
def _edits_of_users(
    old: np.ndarray, old_starts: np.ndarray, new: np.ndarray, new_starts: np.ndarray, users: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The edits (RECORD) end to end, and their bounds, which are one more than `users`."""
    edits, ends = np.empty(len(old) + len(new), RECORD), np.zeros(len(users) + 1, np.int64)
    for number, user in enumerate(users):
        was, now = old[old_starts[user] : old_starts[user + 1]], new[new_starts[user] : new_starts[user + 1]]
        own = edits_between(was, now)
        for at in range(len(own)):
            edits[ends[number] + at] = own[at]
        ends[number + 1] = ends[number] + len(own)
    return edits[: ends[-1]], ends
