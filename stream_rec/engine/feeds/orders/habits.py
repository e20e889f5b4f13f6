"""How likely a user is to take each of their own items again now: a weighted sum of FEATURES."""

from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.feeds.orders.takings import Takings, hash_cell, hash_size

# Each with the weight that it has until repeats are seen. All but `lately` are logarithms.
FEATURES = {
    "times": 0.6,  # the visits in which the user took it
    "lately": 0.1,  # the sum over those of 1 / how many visits ago
    "known_for": -0.1,  # the user's visits since they first took it
    "elapsed": -0.1,  # the seconds since they last did
    "early": 0.4,  # elapsed over the expected interval, while that is below 1
    "late": -0.15,  # and once it is above
    "early_by_habit": 1.0,  # the same two, times how far the interval rests on the user's own
    "late_by_habit": -0.3,
    # Of the item, from all its users.
    "repeat_rate": 0.5,  # against that of the average item
    "recent_users": 0.2,
    "users": -0.1,
}
PRIOR = np.array(list(FEATURES.values()), np.float32)
# Columns of `Habits.facts`: the item's usual interval in seconds, then its three features. All logarithms.
INTERVAL, FACTS = 0, 4
_FEATURES = len(FEATURES)
_TIMES, _LATELY, _KNOWN_FOR, _ELAPSED, _EARLY, _LATE, _EARLY_BY_HABIT, _LATE_BY_HABIT, _OF_ITEM = range(9)


class Habits(NamedTuple):
    keys: np.ndarray  # ascending
    facts: np.ndarray  # (items + 1, FACTS) float32. The last row is for any other item
    weights: np.ndarray  # float32, one for each of FEATURES
    kinds: np.ndarray  # of the events that take an item


def no_habits(kinds: np.ndarray) -> Habits:
    """Before a fit. An item that was taken once is due after a week."""
    return Habits(np.zeros(0, np.uint64), np.array([[np.log(7 * 86400), 0, 0, 0]], np.float32), PRIOR, kinds)


class Moments(NamedTuple):
    """Moment m is the time `seconds[m]`, for a user who has the takings from `begins[m]` up to `ends[m]`."""

    begins: np.ndarray
    ends: np.ndarray
    seconds: np.ndarray  # float64


class Repeatables(NamedTuple):
    """A row for each item that the user has taken. Moment m has those from `starts[m]` to `starts[m + 1]`."""

    items: np.ndarray  # keys
    features: np.ndarray  # (rows, FEATURES) float32
    times: np.ndarray  # in how many visits
    first: np.ndarray  # the first and the last of its takings, as positions in `Takings`
    last: np.ndarray
    starts: np.ndarray


def repeatables(takings: Takings, moments: Moments, habits: Habits) -> Repeatables:
    """The expected interval is the geometric mean of the user's n - 1 and, once, of the item's usual one."""
    return Repeatables(*_describe(takings, moments, habits.keys, habits.facts))


@kernel(fastmath=True, error_model="numpy")
def _describe(
    takings: Takings, moments: Moments, keys: np.ndarray, facts: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The fields of `Repeatables`, with the `keys` and `facts` of `Habits`."""
    room, longest = 0, 1
    for moment in range(len(moments.seconds)):
        length = moments.ends[moment] - moments.begins[moment]
        room, longest = room + length, max(longest, length)
    items, features = np.empty(room, np.uint64), np.empty((room, _FEATURES), np.float32)
    times, first, last = np.zeros(room, np.int64), np.empty(room, np.int64), np.empty(room, np.int64)
    starts = np.zeros(len(moments.seconds) + 1, np.int64)
    places, end = np.full(hash_size(longest), -1, np.int64), 0
    for moment in range(len(moments.seconds)):
        begin, stop = starts[moment], moments.ends[moment]
        coming = takings.visits[stop - 1] + 1 if stop > moments.begins[moment] else 0  # the next visit
        for at in range(moments.begins[moment], stop):
            cell = hash_cell(places, items, takings.items[at], begin)
            if places[cell] < begin:
                places[cell], items[end], first[end], features[end, _LATELY] = end, takings.items[at], at, 0
                end += 1
            row = places[cell]
            times[row], last[row] = times[row] + 1, at
            features[row, _LATELY] += 1 / (coming - takings.visits[at])
        for row in range(begin, end):
            place = np.searchsorted(keys, items[row])
            fact = facts[place if place < len(keys) and keys[place] == items[row] else len(keys)]
            latest, own = takings.seconds[last[row]], np.float32(1 - 1 / times[row])
            elapsed, interval = np.log(np.float32(max(moments.seconds[moment] - latest, 1))), fact[INTERVAL]
            if times[row] > 1:
                mean = (latest - takings.seconds[first[row]]) / (times[row] - 1)
                interval += own * (np.log(np.float32(mean)) - interval)
            early, late = min(elapsed - interval, 0), max(elapsed - interval, 0)
            said = features[row]
            said[_TIMES], said[_ELAPSED] = np.log(np.float32(times[row])), elapsed
            said[_KNOWN_FOR] = np.log(np.float32(coming - takings.visits[first[row]]))
            said[_EARLY], said[_LATE] = early, late
            said[_EARLY_BY_HABIT], said[_LATE_BY_HABIT] = early * own, late * own
            for column in range(1, FACTS):
                said[_OF_ITEM + column - 1] = fact[column]
        starts[moment + 1] = end
    return items[:end], features[:end], times[:end], first[:end], last[:end], starts
