"""Reading the co-occurrence rows: which items they offer for a context, and how each candidate scores."""

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.state.pairs import AFTER, BEFORE, FIRST, LENGTH, MAX_WIDTH, UNIT, USERS, PairRows
from stream_rec.engine.state.table import FANS, ItemTable

KINDS = ("after", "before", "together")
TOGETHER = KINDS.index("together")
SHRINKAGE = 5.0
# Taken off each pair's users, so that what one user did alone only ever breaks ties.
LONE_USER = 0.95


class Neighbours:
    """In every method, `sources` is (users, n) slots with -1 for none, and `weights` ends in that n."""

    def __init__(self, table: ItemTable, pairs: PairRows) -> None:
        self._table, self._pairs = table, pairs
        self._places = np.zeros(0, np.int32)

    def offers(self, sources: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every neighbour of each user's sources with a rough score, as (slots, scores, starts)."""
        return _offer(sources, weights, *self._arrays())

    def scores(self, sources: np.ndarray, weights: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """(users, views x KINDS, candidates), from weights of (users, views, n).

        `after` and `before` are closeness per user of the source. `together` is the cosine of the two
        items' users. All three are shrunk where there are few.
        """
        return _score(sources, weights, candidates, *self._arrays())

    def _arrays(self) -> tuple[np.ndarray, ...]:
        if len(self._places) < self._table.capacity:
            self._places = np.zeros(self._table.capacity, np.int32)
        pairs = self._pairs
        return pairs.rows, pairs.neighbours, pairs.counts, self._table.stats, self._places


# Both kernels note a place for some slots in `places` and leave it all zero again. Unsigned indices
# spare numba's check for negative ones, which would double the time of the inner loops.


@kernel(fastmath=True)
def _offer(
    sources: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    neighbours: np.ndarray,
    counts: np.ndarray,
    stats: np.ndarray,
    places: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    room = 1
    for user in range(len(sources)):
        for age in range(sources.shape[1]):
            room += rows[sources[user, age], LENGTH]
    slots, scores = np.empty(room, np.int32), np.empty(room, np.float32)
    starts = np.empty(len(sources) + 1, np.int64)
    starts[0] = end = 0
    for user in range(len(sources)):
        for age in range(sources.shape[1]):
            source = sources[user, age]
            weight = np.float32(weights[user, age] / (stats[source, FANS] + SHRINKAGE))
            first = rows[source, FIRST]
            for j in range(rows[source, LENGTH]):
                at = np.uint64(first + j)
                slot = np.uint32(neighbours[at])
                new = places[slot] == 0
                slots[np.uint64(end)], scores[np.uint64(end)] = slot, 0
                end += new
                place = places[slot] + new * end
                places[slot] = place
                closeness = 2 * counts[at, AFTER] + counts[at, BEFORE] + 8 * counts[at, USERS]
                scores[np.uint64(place - 1)] += weight * np.float32(closeness)
        for offer in range(starts[user], end):
            places[np.uint32(slots[offer])] = 0
        starts[user + 1] = end
    return slots, scores, starts


@kernel(fastmath=True, error_model="numpy")
def _score(
    sources: np.ndarray,
    weights: np.ndarray,
    candidates: np.ndarray,
    rows: np.ndarray,
    neighbours: np.ndarray,
    counts: np.ndarray,
    stats: np.ndarray,
    places: np.ndarray,
) -> np.ndarray:
    views, width = weights.shape[1], candidates.shape[1]
    scores = np.zeros((len(sources), views, 3 * width), np.float32)
    found = np.empty(MAX_WIDTH + 1, np.uint32)
    flat, scale = np.empty(3 * width, np.float32), np.empty(width, np.float32)
    one = flat.reshape(3, width)  # what one source says
    for user in range(len(sources)):
        for c in range(width):
            places[candidates[user, c]] = c + 1
            scale[c] = 1 / np.sqrt(np.float32(stats[candidates[user, c], FANS] + SHRINKAGE))
        for age in range(sources.shape[1]):
            source = sources[user, age]
            if rows[source, LENGTH] == 0:
                continue
            matches = 0
            first = rows[source, FIRST]
            for j in range(rows[source, LENGTH]):
                at = np.uint64(first + j)
                found[np.uint64(matches)] = at
                matches += places[np.uint32(neighbours[at])] != 0
            share = np.float32(1 / (stats[source, FANS] + SHRINKAGE))
            per_user, root = share / np.float32(UNIT), np.sqrt(share)
            flat.fill(0)
            for j in range(matches):
                entry = found[j]
                place = np.uint32(places[np.uint32(neighbours[entry])] - 1)
                one[AFTER, place] = np.float32(counts[entry, AFTER]) * per_user
                one[BEFORE, place] = np.float32(counts[entry, BEFORE]) * per_user
                one[TOGETHER, place] = (
                    (np.float32(counts[entry, USERS]) - np.float32(LONE_USER)) * root * scale[place]
                )
            for view in range(views):
                weight, sums = weights[user, view, age], scores[user, view]
                for cell in range(len(flat) if weight else 0):
                    sums[cell] += weight * flat[cell]
        for c in range(width):
            places[candidates[user, c]] = 0
    return scores.reshape(len(sources), views * 3, width)
