"""The ways of weighting a user's latest items, shared by every scorer that reads them."""

import numpy as np

from stream_rec.compiled import kernel

DEPTH = 20  # how many of them are read
VIEWS = ("last", "recent", "lasting", "session", "previous")
LAST, RECENT, LASTING, SESSION, PREVIOUS = range(len(VIEWS))
SESSION_SECONDS = 30.0

_AGES = np.arange(DEPTH)
_BY_AGE = np.array([_AGES == 0, 0.7**_AGES, 0.5 * 0.93**_AGES, 0.6 * 0.93**_AGES, _AGES == 1], np.float32)


@kernel
def view_weights(present: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """(users, VIEWS, DEPTH) weights, from two (users, DEPTH) arrays with the newest item first.

    `session` also fades with the time between an item and the newest. No view looks at the time of the
    request, so a list is as good when read from the cache as when ranked on the spot.
    """
    weights = np.zeros((len(present), len(VIEWS), DEPTH), np.float32)
    for user in range(len(present)):
        for age in range(DEPTH):
            if present[user, age]:
                for view in range(len(VIEWS)):
                    weights[user, view, age] = _BY_AGE[view, age]
                weights[user, SESSION, age] /= (
                    1 + abs(seconds[user, 0] - seconds[user, age]) / SESSION_SECONDS
                )
    return weights
