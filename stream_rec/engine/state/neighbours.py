"""Reading the co-occurrence rows: the neighbours of a user's items, and how close each candidate is."""

from typing import NamedTuple

import numpy as np

from stream_rec.compiled import bare, kernel
from stream_rec.engine.state.pairs import AFTER, BEFORE, BEGIN, LENGTH, MAX_WIDTH, UNIT, USERS, PairRows
from stream_rec.engine.state.table import FANS
from stream_rec.engine.state.trends import Trends, standing

RELATIONS = ("after", "before", "together")  # of a candidate to a seed
_AFTER, _BEFORE, TOGETHER = range(len(RELATIONS))
SHRINKAGE = 5.0
# Taken off each pair's users, so that what one user did alone only ever breaks ties.
LONE_USER = 0.95


class _Graph(NamedTuple):
    """What the kernels read: the arrays of `PairRows`, and the table's `stats`."""

    rows: np.ndarray
    neighbours: np.ndarray
    counts: np.ndarray
    stats: np.ndarray
    places: np.ndarray  # scratch, by slot: 1 + a position in the result, and left all zero
    usual_weight: float  # of `Trends`


class Neighbours:
    """In every method, `seeds` is (users, n) slots with -1 for none, and `weights` ends in that n."""

    def __init__(self, trends: Trends, pairs: PairRows) -> None:
        self._trends, self._table, self._pairs = trends, trends.table, pairs
        self._places = np.zeros(0, np.int32)

    def around(self, seeds: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every neighbour of each user's seeds with a rough score, as (slots, scores, starts)."""
        return _around(bare(self._graph()), seeds, weights)

    def scores(self, seeds: np.ndarray, weights: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """(users, views x RELATIONS, candidates), from weights of (users, views, n).

        `after` and `before` are closeness per user of the seed. `together` is the cosine of the two
        items' users, times the candidate's `standing`. All three are shrunk where there are few.
        """
        return _score(bare(self._graph()), seeds, weights, candidates)

    def _graph(self) -> _Graph:
        if len(self._places) < self._table.capacity:
            self._places = np.zeros(self._table.capacity, np.int32)
        pairs = self._pairs
        return _Graph(
            pairs.rows,
            pairs.neighbours,
            pairs.counts,
            self._table.stats,
            self._places,
            self._trends.usual_weight,
        )


# Unsigned indices spare numba's check for negative ones, which would double the time of the inner loops.


@kernel(fastmath=True)
def _around(
    graph: _Graph, seeds: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From seeds and weights of (users, n): distinct slots and their scores, and starts of (users + 1,).

    User u's are those from `starts[u]` up to `starts[u + 1]`.
    """
    rows, neighbours, counts, stats, places, _ = graph
    room = 1
    for user in range(len(seeds)):
        for age in range(seeds.shape[1]):
            room += rows[seeds[user, age], LENGTH]
    slots, scores = np.empty(room, np.int32), np.empty(room, np.float32)
    starts = np.empty(len(seeds) + 1, np.int64)
    starts[0] = end = 0
    for user in range(len(seeds)):
        for age in range(seeds.shape[1]):
            seed = seeds[user, age]
            weight = np.float32(weights[user, age] / (stats[seed, FANS] + SHRINKAGE))
            begin = rows[seed, BEGIN]
            for j in range(rows[seed, LENGTH]):
                at = np.uint64(begin + j)
                slot = np.uint32(neighbours[at])
                # A branch here could not be predicted, so every slot is written and only a new one is kept.
                new = places[slot] == 0
                slots[np.uint64(end)], scores[np.uint64(end)] = slot, 0
                end += new
                place = places[slot] + new * end
                places[slot] = place
                closeness = 2 * counts[at, AFTER] + counts[at, BEFORE] + 8 * counts[at, USERS]
                scores[np.uint64(place - 1)] += weight * np.float32(closeness)
        for found in range(starts[user], end):
            places[np.uint32(slots[found])] = 0
        starts[user + 1] = end
    return slots, scores, starts


@kernel(fastmath=True, error_model="numpy")
def _score(graph: _Graph, seeds: np.ndarray, weights: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """From seeds (users, n), weights (users, views, n) and candidates (users, width).

    Returns (users, views x RELATIONS, width): for each view, the weighted sum of what the seeds say.
    """
    rows, neighbours, counts, stats, places, usual_weight = graph
    views, width = weights.shape[1], candidates.shape[1]
    scores = np.zeros((len(seeds), views, len(RELATIONS) * width), np.float32)
    found = np.empty(MAX_WIDTH + 1, np.uint32)
    flat, scale = np.empty(len(RELATIONS) * width, np.float32), np.empty(width, np.float32)
    lone = np.empty(width, np.float32)
    said = flat.reshape(len(RELATIONS), width)  # by one seed
    for user in range(len(seeds)):
        if seeds[user].max() < 0:  # many users have disliked nothing
            continue
        for c in range(width):
            places[candidates[user, c]] = c + 1
            fans = stats[candidates[user, c], FANS]
            worth = standing(stats, candidates[user, c], usual_weight)
            scale[c] = worth / np.sqrt(np.float32(fans + SHRINKAGE))
            lone[c] = LONE_USER / min(worth, 1)  # so four newcomers are as one user with a history
        for age in range(seeds.shape[1]):
            seed = seeds[user, age]
            if rows[seed, LENGTH] == 0:
                continue
            matches = 0
            begin = rows[seed, BEGIN]
            for j in range(rows[seed, LENGTH]):
                at = np.uint64(begin + j)
                found[np.uint64(matches)] = at
                matches += places[np.uint32(neighbours[at])] != 0
            share = np.float32(1 / (stats[seed, FANS] + SHRINKAGE))
            per_user, root = share / np.float32(UNIT), np.sqrt(share)
            flat.fill(0)
            for j in range(matches):
                entry = found[j]
                place = np.uint32(places[np.uint32(neighbours[entry])] - 1)
                said[_AFTER, place] = np.float32(counts[entry, AFTER]) * per_user
                said[_BEFORE, place] = np.float32(counts[entry, BEFORE]) * per_user
                users = max(np.float32(counts[entry, USERS]) - lone[place], np.float32(1 - LONE_USER))
                said[TOGETHER, place] = users * root * scale[place]
            for view in range(views):
                weight, sums = weights[user, view, age], scores[user, view]
                if weight:
                    for cell in range(len(flat)):
                        sums[cell] += weight * flat[cell]
        for c in range(width):
            places[candidates[user, c]] = 0
    return scores.reshape(len(seeds), views * len(RELATIONS), width)
