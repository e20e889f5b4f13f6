"""Dense vectors by slot, compared in all their dimensions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from stream_rec.engine.state.table import ItemTable
from stream_rec.engine.state.term_index import FULL_LEVEL, LEVEL_BITS, Seeds, TermIndex, with_room
from stream_rec.engine.state.terms import MAX_TERMS
from stream_rec.engine.vectors.products import dots, weighted_sums

WEIGHT = 0.5  # the match of two equal embeddings, which is about that of two items with the same terms
PRIOR_ITEMS = 20  # imaginary ones at the origin: a few items say little about where the centre is
MAX_DRIFT = 0.1  # of the mean from the centre in use, as a share of the items' distance from the mean
DIRECTIONS, LEADING, PAIRED = 256, 12, 4
_PAIRS = np.array(list(combinations(range(PAIRED), 2))).T
SKETCH_WEIGHTS = np.concatenate([1 - np.arange(LEADING) / (2 * LEADING), np.full(_PAIRS.shape[1], 0.5)])
SKETCH_WEIGHTS /= np.linalg.norm(SKETCH_WEIGHTS)
_CHUNK_NUMBERS = 1 << 21  # converted at once

Given = Sequence[float] | np.ndarray


class Embeddings:
    """One kind of embedding. Only those of the commonest length are used, as no others compare with them.

    Many models put every item in one narrow cone, where all cosines are near 1. So each vector is taken
    from the catalogue's centre, made of length 1, and kept in 8 bits a dimension.
    """

    def __init__(self, table: ItemTable) -> None:
        self._table = table
        self._given = np.zeros(0, object)  # by slot, as the entries have them
        self._sizes = np.zeros(0, np.int16)  # their lengths, with 0 for none
        self._counts: Counter[int] = Counter()  # of items, by that length
        self._start(0)

    def _start(self, dimensions: int) -> None:
        self._levels = np.zeros((0, dimensions), np.int8)
        self._steps = np.zeros(0, np.float32)  # what one level stands for; 0 for an item without
        self._total, self._centre = np.zeros(dimensions), np.zeros(dimensions, np.float32)
        self.sketches = TermIndex(self._table)  # finds the items that are worth comparing

    @property
    def dimensions(self) -> int:
        """0 while no item has one."""
        return self._levels.shape[1]

    def put(self, slots: np.ndarray, embeddings: Sequence[Given], urgent: np.ndarray) -> None:
        """Replace the embeddings of these distinct slots. An empty one is none. See `TermIndex.put`."""
        if not self.dimensions and not any(map(len, embeddings)):
            return
        self._grow()
        self._total -= self._sum(slots)
        self._counts.subtract(self._sizes[slots].tolist())
        for slot, embedding in zip(slots.tolist(), embeddings, strict=True):
            self._given[slot], self._sizes[slot] = embedding, len(embedding)
        self._counts.update(self._sizes[slots].tolist())
        self._total += self._sum(slots)
        if not self._settle():
            self._place(slots, urgent)

    def renumber(self, new_slots: np.ndarray) -> None:
        """Follow `ItemTable.keep`, after which `reindex` is due."""
        if self.dimensions:
            self._grow()
            gone, kept = np.flatnonzero(new_slots < 0), new_slots >= 0
            self._total -= self._sum(gone)
            self._counts.subtract(self._sizes[gone].tolist())
            self._given, self._sizes = self._given[kept], self._sizes[kept]
            self._levels, self._steps = self._levels[kept], self._steps[kept]
            self.sketches.renumber(new_slots)
            self._settle()

    def has(self, slots: np.ndarray) -> np.ndarray:
        self._grow()
        return self._steps[slots] > 0

    def vectors(self, slots: np.ndarray) -> np.ndarray:
        """(slots, dimensions) float32, each of length 1, or 0 for an item without."""
        self._grow()
        return self._levels[slots] * self._steps[slots, None]

    def products(self, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """(users, views, width): `vectors` of the candidates, times queries of (users, views, dimensions)."""
        self._grow()
        return dots(self._levels, candidates, queries) * self._steps.take(candidates)[:, None]

    def scores(self, seeds: Seeds, candidates: np.ndarray) -> np.ndarray:
        """(users, views, width): WEIGHT times the weighted sum of cosines with the seeds, and at least 0."""
        self._grow()
        weights = seeds.weights * (WEIGHT * self._steps.take(seeds.slots))[:, None]
        return np.maximum(self.products(weighted_sums(self._levels, seeds.slots, weights), candidates), 0)

    def _grow(self) -> None:
        if len(self._steps) < self._table.capacity:
            arrays = self._given, self._sizes, self._levels, self._steps
            self._given, self._sizes, self._levels, self._steps = (with_room(a, self._table) for a in arrays)

    def _settle(self) -> bool:
        """Work out all vectors again if the commonest length or the mean has changed. Says whether it did."""
        del self._counts[0]
        self._counts = +self._counts
        # The length in use has a lead, so that two which take turns do not start all over at each turn.
        votes = {
            size: count * (1.1 if size == self.dimensions else 1) for size, count in self._counts.items()
        }
        dimensions = max(votes, key=lambda size: (votes[size], size), default=0)
        everything = np.arange(self._table.size if dimensions else 0, dtype=np.int32)
        if changed := dimensions != self.dimensions:
            self._start(dimensions)
            self._grow()
            self._total = self._sum(everything)
        mean = self._total / (self._counts[dimensions] + PRIOR_ITEMS)
        if not changed and np.square(mean - self._centre).sum() <= MAX_DRIFT**2 * (1 - mean @ mean):
            return False
        self._centre = mean.astype(np.float32)
        self._place(everything, np.ones(len(everything), bool))
        return True

    def _units(self, slots: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """In chunks: the positions in `slots` of the usable embeddings, and those at length 1."""
        positions = np.flatnonzero((self._sizes[slots] == self.dimensions) & (self.dimensions > 0))
        step = _CHUNK_NUMBERS // max(self.dimensions, DIRECTIONS)
        for begin in range(0, len(positions), step):
            chunk = positions[begin : begin + step]
            vectors = np.array(self._given[slots[chunk]].tolist(), np.float64)
            lengths = np.linalg.norm(vectors, axis=1)
            yield chunk[lengths > 0], (vectors[lengths > 0] / lengths[lengths > 0, None]).astype(np.float32)

    def _sum(self, slots: np.ndarray) -> np.ndarray:
        sums = (units.sum(axis=0, dtype=np.float64) for _, units in self._units(slots))
        return sum(sums, np.zeros(self.dimensions))

    def _place(self, slots: np.ndarray, urgent: np.ndarray) -> None:
        self._steps[slots], packed = 0, np.zeros((len(slots), MAX_TERMS), np.int32)
        weights = np.rint(FULL_LEVEL * SKETCH_WEIGHTS).astype(np.int32)
        for positions, vectors in self._units(slots):
            vectors -= self._centre
            levels = np.rint(vectors * (FULL_LEVEL / np.abs(vectors).max(axis=1, keepdims=True)))
            self._levels[slots[positions]] = levels
            self._steps[slots[positions]] = 1 / np.linalg.norm(levels, axis=1)
            packed[positions, : len(weights)] = sketch(vectors) << LEVEL_BITS | weights
        self.sketches.put(slots, packed, urgent)


def sketch(vectors: np.ndarray) -> np.ndarray:
    """(n, SKETCH_WEIGHTS) numbers of terms, of which close vectors share most.

    They are the random directions that each points along most (Dasgupta, Stevens and Navlakha, 2017), and
    pairs of the first few. Those are rarer, and find the closest items in a large catalogue.
    """
    best = np.argsort(-vectors @ _directions(vectors.shape[1]), axis=1)[:, :LEADING] + 1
    first = np.sort(best[:, :PAIRED], axis=1)
    return np.hstack([best, first[:, _PAIRS[0]] * DIRECTIONS + first[:, _PAIRS[1]]])


@lru_cache(maxsize=8)
def _directions(dimensions: int) -> np.ndarray:
    directions = np.random.default_rng(dimensions).standard_normal((dimensions, DIRECTIONS), np.float32)
    return directions / np.linalg.norm(directions, axis=0)
