"""For each item, the chance that another is in the same order or visit.

The live pair counts cannot tell this: they see only a user's first event on an item, and its ten neighbours.
"""

from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.feeds.orders.takings import Takings
from stream_rec.engine.interactions import MAX_FITTED_ITEMS
from stream_rec.engine.state.trends import NEWCOMER_WEIGHT

WIDTH = 64  # the most companions that an item keeps
REACH = 100  # in a longer visit, an item is paired with this many on each side
MIN_USERS = 2  # of a pair, so that the model never holds what one person did
SHRINKAGE = 5.0  # visits without the companion that every item is taken to have had
RECENT_SHARE = 0.05  # a visit this far back in the history counts half, and one twice as far a third


class Companions(NamedTuple):
    """The item `keys[i]` has the companions from `starts[i]` up to `starts[i + 1]`."""

    keys: np.ndarray  # ascending
    starts: np.ndarray  # int64
    others: np.ndarray  # int32 positions in `keys`
    chances: np.ndarray  # float32
    kinds: np.ndarray  # of the events that take an item
    purity: np.ndarray  # (1,) float32: their share of all positive events


NO_COMPANIONS = Companions(
    np.zeros(0, np.uint64),
    np.zeros(1, np.int64),
    np.zeros(0, np.int32),
    np.zeros(0, np.float32),
    np.zeros(0, np.uint16),
    np.ones(1, np.float32),
)


class _Baskets(NamedTuple):
    """The takings of the fitted items, visit after visit."""

    rows: np.ndarray  # each one's item
    visits: np.ndarray
    # By visit.
    starts: np.ndarray
    users: np.ndarray
    weights: np.ndarray


def most_taken(counts: np.ndarray) -> np.ndarray:
    """The ascending positions of the items that a table keeps, from a count for each."""
    chosen = np.sort(np.argsort(-counts, kind="stable")[:MAX_FITTED_ITEMS])
    return chosen[counts[chosen] >= MIN_USERS]


def fit_companions(takings: Takings, kinds: np.ndarray, purity: float) -> Companions:
    """chance(j | i) = the weight of i's visits that have j, over that of all i's visits plus SHRINKAGE.

    A visit of n items weighs 1 / sqrt(n), less the older it is, and less if it is its user's only one.
    A user's visits with i share one vote between them, so nobody can raise a pair by repeating it.
    """
    keys, counts = np.unique(takings.items, return_counts=True)
    chosen = most_taken(counts)
    keys, counts = keys[chosen], counts[chosen]
    if not len(keys):
        return NO_COMPANIONS._replace(kinds=kinds, purity=np.array([purity], np.float32))
    rows = np.searchsorted(keys[:-1], takings.items).astype(np.int32)
    kept = np.flatnonzero(keys[rows] == takings.items)

    bounds = takings.visit_starts
    users = takings.users_at(bounds[:-1])
    later = 1 - np.searchsorted(np.sort(takings.seconds), takings.seconds[bounds[:-1]]) / len(rows)
    weights = np.where(np.bincount(users)[users] > 1, 1, NEWCOMER_WEIGHT) / np.sqrt(np.diff(bounds))
    weights /= later + RECENT_SHARE
    weights /= weights @ np.diff(bounds) / len(rows)
    baskets = _Baskets(rows[kept], takings.visits[kept], np.searchsorted(kept, bounds), users, weights)
    by_item = np.argsort(baskets.rows, kind="stable")
    starts, others, chances = _count(baskets, by_item, np.append(0, np.cumsum(counts)))
    return Companions(keys, starts, others, chances, kinds, np.array([purity], np.float32))


@kernel
def _count(
    baskets: _Baskets, by_item: np.ndarray, item_starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`starts`, `others` and `chances`. Item i has the takings in `by_item` from `item_starts[i]` on."""
    items = len(item_starts) - 1
    starts = np.zeros(items + 1, np.int64)
    others, chances = np.empty(items * WIDTH, np.int32), np.empty(items * WIDTH, np.float32)
    sums, met = np.zeros(items), np.empty(items, np.int32)
    voters, last_voter = np.zeros(items, np.int32), np.full(items, -1, np.int64)
    for item in range(items):
        own = by_item[item_starts[item] : item_starts[item + 1]]
        begin = found = 0
        while begin < len(own):
            user, end = baskets.users[baskets.visits[own[begin]]], begin + 1
            while end < len(own) and baskets.users[baskets.visits[own[end]]] == user:
                end += 1
            for at in own[begin:end]:
                visit = baskets.visits[at]
                weight = baskets.weights[visit] / (end - begin)
                near = max(baskets.starts[visit], at - REACH), min(baskets.starts[visit + 1], at + REACH + 1)
                for row in baskets.rows[near[0] : near[1]]:
                    other = np.uint32(row)
                    if voters[other] == 0:
                        met[found] = other
                        found += 1
                    sums[other] += weight
                    voters[other] += last_voter[other] != user
                    last_voter[other] = user
            begin = end
        shares, whole = np.zeros(found, np.float32), sums[item] + SHRINKAGE
        for at in range(found):
            other = np.uint32(met[at])
            if other != item and voters[other] >= MIN_USERS:
                shares[at] = sums[other] / whole
            sums[other], voters[other], last_voter[other] = 0, 0, -1
        end, least = starts[item], np.sort(shares)[max(found - WIDTH, 0)]
        room = WIDTH - np.count_nonzero(shares > least)  # for those that tie with the last
        for at in range(found):
            if shares[at] > least or (shares[at] == least > 0 and room > 0):
                room -= shares[at] == least
                others[end], chances[end] = met[at], shares[at]
                end += 1
        starts[item + 1] = end
    return starts, others[: starts[-1]].copy(), chances[: starts[-1]].copy()
