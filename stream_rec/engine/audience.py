"""How likely each user is to take one item, in scores that compare across users.

A user's score is the sum over the items they like of strength x likeness^3, divided by the root of 1 + the
days since their last event. It is a sum and not a mean, since someone who takes much is likelier to take
this too. It reads only the votes in a profile, so a million users are scored in a fraction of a second.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.ranking.likeness import likeness
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.table import FANS, ItemTable
from stream_rec.signals.records import IMPRESSION, Profiles
from stream_rec.signals.votes import FAN, GAIN_STEPS, VOTE_BITS

ALIKE_ITEMS = 10_000  # the most that count for more than UNLIKE
UNLIKE = 1e-4  # what any liked item counts for, so that activity orders the users with nothing in common
_POWER = 3
_STEP = 8192  # items compared at a time, which takes about a millisecond


def alike_items(evidence: Evidence, key: np.uint64) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """In pieces, the key of every item that has fans, and its likeness to this one.

    The evidence may change between two pieces, at worst so that a few items are missed or come twice.
    """
    table, begin = evidence.table, 0
    while begin < table.size and (seed := table.find(np.array([key])))[0] >= 0:
        evidence.refresh_indexes()
        slots = np.arange(begin, min(begin + _STEP, table.size), dtype=np.int32)
        if len(slots := slots[table.stats[slots, FANS] > 0]):
            weights = np.ones((1, 1, 1), np.float32)
            yield table.keys[slots], likeness(evidence, seed[None], weights, slots[None])[0, 0]
        begin += _STEP


class Appeal:
    """One item's appeal, from the pieces of `alike_items`. It needs no engine, and so no lock."""

    def __init__(self, key: np.uint64, pieces: list[tuple[np.ndarray, np.ndarray]], clock: float) -> None:
        keys, alike = map(np.concatenate, zip((np.array([key]), np.ones(1)), *pieces, strict=True))
        best = np.argsort(-alike, kind="stable")[:ALIKE_ITEMS]
        self._key, self._clock, self._table = key, float(clock), ItemTable()
        slots = self._table.add(keys[best])
        self._weights = np.full(self._table.capacity, UNLIKE)
        self._weights[slots] += np.maximum(alike[best], 0) ** _POWER

    def scores(self, profiles: Profiles) -> tuple[np.ndarray, np.ndarray]:
        """Each user's score, and whether they have more than an impression of the item.

        A user who likes nothing scores 0, and so does one who is flagged as a bot.
        """
        weights = self._weights[self._table.find(profiles.records["item"])]
        scores, had = _scores(profiles.records, profiles.starts, weights, self._key, self._clock)
        scores[profiles.headers["bot_until"] > self._clock] = 0
        return scores, had


@kernel
def _scores(
    records: np.ndarray, starts: np.ndarray, weights: np.ndarray, key: Any, clock: float
) -> tuple[np.ndarray, np.ndarray]:
    """Both are (users,), from the arrays of `Profiles` and the weight of each record's item."""
    scores, had = np.zeros(len(starts) - 1), np.zeros(len(starts) - 1, np.bool_)
    for user in range(len(scores)):
        total, last = 0.0, 0
        for at in range(starts[user], starts[user + 1]):
            record = records[at]
            total += (record["vote"] & FAN) * (record["vote"] >> VOTE_BITS) * weights[at]
            if record["kind"] != IMPRESSION:
                last = record["second"]
                had[user] |= record["item"] == key
        scores[user] = total / GAIN_STEPS / np.sqrt(1 + max(clock - last, 0) / 86400)
    return scores, had
