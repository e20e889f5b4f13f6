"""Time-decayed popularity at several half-lives, and the items that lead in it.

Counts use forward decay (Cormode et al., 2009): a user at time t adds 2^((t - landmark) / half-life),
so nothing has to be aged as time passes, and the order of arrival does not matter.
"""

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.state.clock import StreamClock
from stream_rec.engine.state.table import (
    BORN,
    CONFIRMED,
    CRITICS,
    FANS,
    GAIN,
    NEWEST,
    PASSED,
    TREND,
    ItemTable,
)
from stream_rec.signals.deltas import NEW_CRITIC, NEW_FAN

SPANS = ("15m", "2h", "1d", "1w", "60d")
HALF_LIVES = np.array([900.0, 7200.0, 86400.0, 7 * 86400.0, 60 * 86400.0])
MAX_LEAD_SECONDS = 3600.0  # an event further ahead of the clock counts as this far ahead
LEADERS = 128

# How much each half-life counts in `trending`: mostly the last hours, with the long ones for quiet times.
_MIX = np.array([0.5, 1.0, 0.1, 0.02, 0.004])
_MAX_LANDMARK_AGE = 400 * HALF_LIVES[0]  # keeps the weights far inside float64


class Trends:
    def __init__(self, table: ItemTable) -> None:
        self.table = table
        self.clock = StreamClock()
        self.landmark = 0.0
        self.hits = 0
        self.reset_orders()

    def reset_orders(self) -> None:
        """Call when slots were renumbered or loaded."""
        self._leaders, self._reserve = np.zeros((0, 0), np.int32), np.zeros(0, np.int32)
        self._touched = [np.arange(self.table.size, dtype=np.int32)]
        self._led_at = self.hits
        self.reserved_at = -np.inf

    def fold(self, slots: np.ndarray, hits: np.ndarray) -> None:
        self.clock.advance(hits["voter"], hits["second"])
        now, stats = self.clock.now, self.table.stats[: self.table.size]
        if not self.landmark and now:
            # What came before the clock started counts as happening now.
            self.landmark = now
            stats[:, BORN][stats[:, BORN] > 0] = now
            stats[:, NEWEST][stats[:, NEWEST] > 0] = now
        elif now - self.landmark > _MAX_LANDMARK_AGE:
            stats[:, :FANS] *= np.resize(self.fading(), FANS)
            stats[:, :FANS][stats[:, :FANS] < 1e-100] = 0  # denormal numbers are slow
            self.landmark = now
        _add(self.table.stats, slots, hits, now, self.landmark)
        self.hits += len(hits)
        self._touched.append(slots)
        if self.hits - self._led_at > 50_000:
            self.leaders()

    def fading(self) -> np.ndarray:
        """What turns the stored counts into counts as of the clock, for each half-life."""
        return np.exp2((self.landmark - self.clock.now) / HALF_LIVES)

    def trending(self, slots: np.ndarray) -> np.ndarray:
        """Recent users, without each item's newest, times the root of the mean signal. Same shape as `slots`.

        An item with one user therefore scores below any with two, yet above one with none.
        """
        return _trending(self.table.stats, slots.ravel(), _MIX * self.fading()).reshape(slots.shape)

    def leaders(self) -> np.ndarray:
        """(places, boards) slots: the LEADERS best by `trending`, at each half-life, and by users."""
        if self._touched:
            # Decay keeps the order, so only an item that was touched can have joined.
            slots = np.unique(np.concatenate([self._leaders.ravel(), *self._touched]))
            stats = self.table.stats[slots]
            boards = np.vstack([self.trending(slots), stats[:, TREND:CONFIRMED].T, stats[:, FANS]])
            self._leaders = slots[np.argsort(-boards)[:, :LEADERS].T.copy()]
            self._touched, self._led_at = [], self.hits
        return self._leaders

    def reserve(self) -> np.ndarray:
        """Every slot, in roughly trending order. It is sorted again as `hits` grows."""
        size = self.table.size
        if self.hits - self.reserved_at > size / 4:
            order = np.argsort(-self.trending(np.arange(size, dtype=np.int32)), kind="stable")
            self._reserve, self.reserved_at = order.astype(np.int32), self.hits
        if len(self._reserve) < size:
            later = np.arange(len(self._reserve), self.table.capacity, dtype=np.int32)
            self._reserve = np.concatenate([self._reserve, later])
        return self._reserve[:size]

    def warmth(self) -> np.ndarray:
        """For each slot, how much it is worth keeping: its users of the last weeks, and being new."""
        size = self.table.size
        return self.table.stats[:size, TREND + 3] * self.fading()[3] + 1.5 * np.arange(size) / size


@kernel
def _add(stats: np.ndarray, slots: np.ndarray, hits: np.ndarray, now: float, landmark: float) -> None:
    for i in range(len(hits)):
        hit, item = hits[i], stats[slots[i]]
        second = min(max(float(hit["second"]), 1.0), now + MAX_LEAD_SECONDS) if now else 1.0
        item[BORN] = min(item[BORN], second) if item[BORN] else second
        item[GAIN] += hit["gain"]
        if hit["flags"] & NEW_CRITIC:
            item[CRITICS] += 1
            for span in range(FANS - PASSED):
                item[PASSED + span] += np.exp2((second - landmark) / HALF_LIVES[span])
        if hit["flags"] & NEW_FAN:
            for span in range(len(HALF_LIVES)):
                item[TREND + span] += np.exp2((second - landmark) / HALF_LIVES[span])
                if item[FANS]:
                    older = min(second, item[NEWEST])
                    item[CONFIRMED + span] += np.exp2((older - landmark) / HALF_LIVES[span])
            item[FANS] += 1
            item[NEWEST] = max(item[NEWEST], second)


@kernel
def _trending(stats: np.ndarray, slots: np.ndarray, mix: np.ndarray) -> np.ndarray:
    scores = np.empty(len(slots), np.float32)
    for i in range(len(slots)):
        slot, recent = slots[i], 0.0
        for span in range(len(mix)):
            recent += mix[span] * stats[slot, CONFIRMED + span]
        fans = stats[slot, FANS]
        signal = (stats[slot, GAIN] + 0.6) / (fans + stats[slot, CRITICS] + 2)
        # The floor keeps an order, by users, after a long silence has faded everything.
        scores[i] = recent * np.sqrt(signal) + 1e-5 * np.sqrt(max(fans - 0.99, 0.0))
    return scores
