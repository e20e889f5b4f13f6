"""Time-decayed popularity at several half-lives, and the items that lead in it.

Counts use forward decay (Cormode et al., 2009): a user at time t adds 2^((t - landmark) / half-life),
so nothing has to be aged as time passes, the order of arrival does not matter, and a vote can be
withdrawn by subtracting what it added.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.state.clock import StreamClock
from stream_rec.engine.state.table import (
    BORN,
    CRITICS,
    FANS,
    GAIN,
    NEWCOMERS,
    NEWEST,
    PASSED,
    SEEN,
    SQUARES,
    TREND,
    WEIGHED,
    ItemTable,
)
from stream_rec.signals import votes
from stream_rec.signals.deltas import ADDED_BITS, HIT, timely

SPANS = ("15m", "2h", "1d", "1w", "60d")
HALF_LIVES = np.array([900.0, 7200.0, 86400.0, 7 * 86400.0, 60 * 86400.0])
PASSED_SPANS = FANS - PASSED
NEWCOMER_WEIGHT = 0.25  # of a fan with no history, in `trending` and in an item's `standing`
LEADERS = 128

_MAX_LANDMARK_AGE = 400 * HALF_LIVES[0]  # keeps the weights' squares inside float64
_MAX_AHEAD = 4096  # votes that wait for the clock. Past this, the earliest stay where they are
_SLOTS_A_WITHDRAWAL = 200  # what may be spent, on average, on finding the items that have moved up


class TrendMix(NamedTuple):
    """What `trending` is made of. The trainer learns it, and the defaults serve until then."""

    spans: tuple[float, ...] = (0.5, 1.0, 0.1, 0.02, 0.004)  # each half-life's weight, at most 1
    signal: float = 1.0  # the share of the score that is multiplied by the root of the item's mean signal

    def scores(self, ingredients: np.ndarray) -> np.ndarray:
        """(..., slots): what `Trends.trending` would have been, from `Trends.ingredients`."""
        recent = np.array(self.spans, np.float32) @ ingredients[..., :-2, :]
        return _mixed.py_func(recent, ingredients[..., -2, :], ingredients[..., -1, :], self.signal)


class Trends:
    def __init__(self, table: ItemTable) -> None:
        self.table = table
        self.clock = StreamClock()
        self.landmark = 0.0
        self.hits = 0
        self.mix = TrendMix()
        # The hits dated after the clock. They count as made just now, and move on with the clock.
        self.ahead = np.zeros(0, HIT)
        self.reset_orders()

    def reset_orders(self) -> None:
        """Call when slots were renumbered or loaded."""
        self._totals = self.table.stats[:, [FANS, NEWCOMERS]].sum(axis=0)
        # The mean weight of all fans of all items, which `standing` compares with.
        self.usual_weight: float = _mean_weight(*self._totals.tolist())
        self._leaders, self._reserve = np.zeros((0, 0), np.int32), np.zeros(0, np.int32)
        self._touched = [np.arange(self.table.size, dtype=np.int32)]
        self._led_at, self._withdrawals = self.hits, 0
        self.reserved_at = -np.inf

    def use(self, mix: TrendMix) -> None:
        if mix != self.mix:
            self.mix = mix
            self.reset_orders()

    def fold(self, slots: np.ndarray, hits: np.ndarray) -> None:
        """Count these hits, whose items are in these slots."""
        before, casting = self.clock.now, timely(hits)
        self.clock.advance(casting["voter"], casting["second"])
        if self.clock.now != before:
            self._follow_clock(before)
        _count(self.table.stats, slots, hits, self._totals)
        self.usual_weight = _mean_weight(*self._totals.tolist())
        _weigh(self.table.stats, slots, hits, _Moment(self.clock.now, self.landmark, 1.0))
        self.ahead = np.concatenate(
            [self.ahead, hits[(hits["second"] > self.clock.now) & (hits["flags"] != 0)]]
        )[-_MAX_AHEAD:]
        self.hits += len(hits)
        self._withdrawals += int(np.count_nonzero(hits["flags"] & votes.FAN << votes.VOTE_BITS))
        self._touched.append(slots)
        if self.hits - self._led_at > 50_000:
            self.leaders()

    def _follow_clock(self, before: float) -> None:
        """Move the hits that were ahead from the clock's old time to its new one, and the landmark if due."""
        now, stats = self.clock.now, self.table.stats
        slots = self.table.find(self.ahead["item"])
        slots, ahead = slots[slots >= 0], self.ahead[slots >= 0]
        _weigh(stats, slots, ahead, _Moment(before, self.landmark, -1.0))
        if not self.landmark:
            self.landmark = now
        elif now - self.landmark > _MAX_LANDMARK_AGE:
            used, fading = stats[: self.table.size], self.fading()
            used[:, :FANS] *= np.concatenate([fading, fading**2, fading[:PASSED_SPANS]])
            used[:, WEIGHED:] *= fading
            for decayed in (used[:, :FANS], used[:, WEIGHED:]):
                decayed[decayed < 1e-200] = 0  # denormal numbers are slow
            self.landmark = now
        _weigh(stats, slots, ahead, _Moment(now, self.landmark, 1.0))
        self.ahead = ahead[ahead["second"] > now]
        self._touched.append(slots)

    def fading(self) -> np.ndarray:
        """What turns the stored counts into counts as of the clock, for each half-life. Do not change it."""
        return _fading(self.landmark - self.clock.now)

    def trending(self, slots: np.ndarray) -> np.ndarray:
        """Recent fans by the `mix`, with newcomers for less. Same shape as `slots`.

        With decayed weights w, the fans count as sum(w) - sqrt(sum(w^2)), which is 0 for a single one. An
        item with one fan therefore scores below any with two, yet above one with none.
        """
        spans = _span_weights(self.landmark - self.clock.now, self.usual_weight, self.mix)
        return _trending(self.table.stats, slots.ravel(), spans, self.mix.signal).reshape(slots.shape)

    def ingredients(self, slots: np.ndarray) -> np.ndarray:
        """(HALF_LIVES + 2, slots): the fans that count at each half-life, the mean signal and all fans."""
        return _ingredients(self.table.stats, slots, self.fading() / self.usual_weight)

    def leaders(self) -> np.ndarray:
        """(places, boards) slots: the LEADERS best by `trending`, at each half-life, and by users."""
        if self._withdrawals * _SLOTS_A_WITHDRAWAL >= max(self.table.size, 1):  # any item may have moved up
            self._touched, self._withdrawals = [np.arange(self.table.size, dtype=np.int32)], 0
        if self._touched:
            # Decay keeps the order, so only an item that was touched can have joined.
            slots = np.unique(np.concatenate([self._leaders.ravel(), *self._touched]))
            stats = self.table.stats[slots]
            boards = np.vstack([self.trending(slots), stats[:, TREND:SQUARES].T, stats[:, FANS]])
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


@lru_cache(maxsize=1)
def _fading(seconds: float) -> np.ndarray:
    return np.exp2(seconds / HALF_LIVES)


@lru_cache(maxsize=1)
def _span_weights(seconds: float, usual_weight: float, mix: TrendMix) -> np.ndarray:
    return _fading(seconds) / usual_weight * mix.spans


class _Moment(NamedTuple):
    """How `_weigh` counts: as of this clock and landmark, and with `sign` -1 to undo an earlier call."""

    now: float
    landmark: float
    sign: float


@kernel(inline="always")
def _change(hit: Any, bit: int) -> int:
    """1 if the hit adds this bit of a vote, -1 if it withdraws it, and else 0."""
    return int(hit["flags"] & bit != 0) - int(hit["flags"] & bit << votes.VOTE_BITS != 0)


@kernel
def _count(stats: np.ndarray, slots: np.ndarray, hits: np.ndarray, totals: np.ndarray) -> None:
    """Add each hit to the plain counts of its slot, and to the `totals` of fans and of newcomers.

    No item's count falls below 0, as it could once the item has been evicted and has come back.
    """
    for at in range(len(hits)):
        hit, item = hits[at], stats[slots[at]]
        totals[0] += _change(hit, votes.FAN)
        totals[1] += _change(hit, votes.NEWCOMER)
        item[FANS] = max(item[FANS] + _change(hit, votes.FAN), 0)
        item[CRITICS] = max(item[CRITICS] + _change(hit, votes.CRITIC), 0)
        item[SEEN] = max(item[SEEN] + _change(hit, votes.SEEN), 0)
        item[NEWCOMERS] = max(item[NEWCOMERS] + _change(hit, votes.NEWCOMER), 0)
        item[GAIN] = max(item[GAIN] + hit["gain"], 0) if item[FANS] else 0


@kernel
def _weigh(stats: np.ndarray, slots: np.ndarray, hits: np.ndarray, moment: _Moment) -> None:
    """Add each hit to the decayed counts and the times of its slot, as made no later than `moment.now`."""
    for at in range(len(hits)):
        hit, item = hits[at], stats[slots[at]]
        second = min(float(hit["second"]), moment.now)
        fans, critics = _change(hit, votes.FAN) * moment.sign, _change(hit, votes.CRITIC) * moment.sign
        newcomers = _change(hit, votes.NEWCOMER) * moment.sign
        if fans or critics or newcomers:
            for span in range(len(HALF_LIVES)):
                weight = np.exp2((second - moment.landmark) / HALF_LIVES[span])
                item[TREND + span] += fans * weight
                item[WEIGHED + span] += (fans - newcomers * (1 - NEWCOMER_WEIGHT)) * weight
                item[SQUARES + span] += (fans - newcomers * (1 - NEWCOMER_WEIGHT**2)) * weight * weight
                if span < PASSED_SPANS:
                    item[PASSED + span] += critics * weight
        if moment.sign < 0:
            item[BORN] = 0 if item[BORN] == second else item[BORN]
        elif hit["flags"] & ADDED_BITS:
            item[BORN] = min(item[BORN], second) if item[BORN] else second
            item[NEWEST] = max(item[NEWEST], second) if fans > 0 else item[NEWEST]


@kernel(inline="always")
def _mean_weight(fans: float, newcomers: float) -> float:
    """Of these fans: 1 for each with a history, and NEWCOMER_WEIGHT for each of the newcomers among them."""
    return 1 - (1 - NEWCOMER_WEIGHT) * min(max(newcomers, 0) / max(fans, 1), 1)


@kernel(inline="always")
def standing(stats: np.ndarray, slot: int, usual_weight: float) -> float:
    """The mean weight of an item's fans over that of all fans, so that it is 1 where all are newcomers."""
    return _mean_weight(stats[slot, FANS], stats[slot, NEWCOMERS]) / usual_weight


@kernel(inline="always")
def _confirmed(stats: np.ndarray, slot: int, span: int) -> float:
    """The item's fans at one half-life, before fading, less what one of them accounts for."""
    lone = np.sqrt(max(stats[slot, SQUARES + span], 0))
    return max(stats[slot, WEIGHED + span] - lone, 0) if stats[slot, FANS] > 1 else 0.0


@kernel(inline="always")
def _mean_signal(stats: np.ndarray, slot: int) -> float:
    return (stats[slot, GAIN] + 0.6) / (stats[slot, FANS] + stats[slot, CRITICS] + 2)


@kernel(inline="always")
def _mixed(recent: Any, signal: Any, fans: Any, signal_share: float) -> Any:
    """The score, of numbers or of arrays. Its last term keeps an order after a silence has faded the rest."""
    floor = 1e-5 * np.sqrt(np.maximum(fans - 0.99, 0.0))
    return recent * (1 - signal_share + signal_share * np.sqrt(signal)) + floor


@kernel
def _trending(stats: np.ndarray, slots: np.ndarray, spans: np.ndarray, signal_share: float) -> np.ndarray:
    """`Trends.trending` for slots of (n,). `spans` is each half-life's weight times its fading."""
    scores = np.empty(len(slots), np.float32)
    for at in range(len(slots)):
        slot, recent = slots[at], 0.0
        for span in range(len(spans)):
            recent += spans[span] * _confirmed(stats, slot, span)
        scores[at] = _mixed(recent, _mean_signal(stats, slot), stats[slot, FANS], signal_share)
    return scores


@kernel
def _ingredients(stats: np.ndarray, slots: np.ndarray, fading: np.ndarray) -> np.ndarray:
    """`Trends.ingredients` for slots of (n,)."""
    found = np.empty((len(fading) + 2, len(slots)), np.float32)
    for at in range(len(slots)):
        for span in range(len(fading)):
            # Rounded off, since denormal numbers are slow.
            found[span, at] = np.round(fading[span] * _confirmed(stats, slots[at], span), 12)
        found[-2, at], found[-1, at] = _mean_signal(stats, slots[at]), stats[slots[at], FANS]
    return found
