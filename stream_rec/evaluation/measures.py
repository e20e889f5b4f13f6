"""How good a set of lists is. It knows the whole log, and no model ever hears from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_matrix

from stream_rec.engine.state.content import COLD_USERS
from stream_rec.evaluation.estimates import Estimate, mean, ratio
from stream_rec.evaluation.history import History
from stream_rec.evaluation.splits import Split, places_of
from stream_rec.ids import item_key
from stream_rec.schema.items import Item

_SKETCH = 256  # dimensions that an item's audience is hashed into


@dataclass(frozen=True)
class Scores:
    """Means over the lists, None where undefined. docs/evaluate.md defines each."""

    ndcg: Estimate
    precision: Estimate
    recall: Estimate
    mrr: Estimate
    coverage: float
    popularity_bias: Estimate | None
    variety: Estimate | None
    new_items: Estimate | None
    later_skipped: Estimate | None
    skipped_when_met: Estimate | None
    precision_by_depth: list[float]
    recall_by_depth: list[float]


class Judge:
    """Scores lists of item keys, of shape (questions, k) with 0 for an empty place."""

    def __init__(self, history: History, split: Split, catalogue: Sequence[Item] = ()) -> None:
        self._history, self._split = history, split
        self._catalogue_size = len({*history.keys.tolist(), *(item_key(item.item_id) for item in catalogue)})
        self._width = len(history.keys) + 1  # the last column stands for every item without events
        self._answers = split.answered * self._width + history.items[split.answers]
        self._relevant = np.bincount(split.answered)

        liked = history.firsts(history.weights > 0)
        self._fans = np.bincount(history.items[liked], minlength=self._width)
        self._audiences = _audiences(history.users[liked], history.items[liked], self._width)
        self._warm_from = self._warm_places(liked)

        # Where each user first acts on an item in the test, and whether they turn it down.
        acts = history.firsts(history.weights != 0)
        acts = acts[split.tested[acts]]
        acts = acts[np.argsort(history.pairs[acts])]
        self._acts, self._act_pairs = acts, history.pairs[acts]
        self._skipped = ~np.isin(self._act_pairs, history.pairs[liked])

    def score(self, lists: np.ndarray) -> Scores:
        users, k = self._split.users, lists.shape[1]
        items, filled = self._items(lists), lists != 0
        hits = self._hits(lists)
        found = np.cumsum(hits, axis=1)
        places = filled.sum(axis=1)
        skipped, met = self.later(lists)
        answers = self._history.items[self._split.answers]
        fans_of_answers = np.bincount(self._split.answered, self._fans[answers]) / self._relevant
        new = filled & (self._split.places[:, None] < self._warm_from[items])
        return Scores(
            ndcg=mean(self.ndcg(lists), users),
            precision=mean(found[:, -1] / k, users),
            recall=mean(found[:, -1] / self._relevant, users),
            mrr=mean(hits.any(axis=1) / (1 + hits.argmax(axis=1)), users),
            popularity_bias=ratio(self._fans[items].sum(axis=1), fans_of_answers * places, users),
            variety=ratio(*self._unlike_pairs(items, places), users),
            new_items=ratio(new.sum(axis=1), places, users),
            later_skipped=ratio(skipped, places, users),
            skipped_when_met=ratio(skipped, met, users),
            coverage=len(np.unique(lists[filled])) / self._catalogue_size,
            precision_by_depth=(found.mean(axis=0) / np.arange(1, k + 1)).tolist(),
            recall_by_depth=(found / self._relevant[:, None]).mean(axis=0).tolist(),
        )

    def ndcg(self, lists: np.ndarray) -> np.ndarray:
        """Of each list: sum of hit / log2(1 + rank), over the most that its answers allow."""
        discounts = 1 / np.log2(np.arange(lists.shape[1]) + 2)
        return (
            self._hits(lists)
            @ discounts
            / np.cumsum(discounts)[np.minimum(self._relevant, len(discounts)) - 1]
        )

    def later(self, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each list: how many items the user went on to turn down, and how many they acted on at all."""
        items = self._items(lists)
        pairs = self._split.users[:, None] * len(self._history.keys) + items
        if not len(self._acts):
            return np.zeros(len(lists)), np.zeros(len(lists))
        at = np.minimum(np.searchsorted(self._act_pairs, pairs), len(self._acts) - 1)
        met = (self._act_pairs[at] == pairs) & (items < self._width - 1)
        met &= self._acts[at] >= self._split.futures[:, None]
        return (met & self._skipped[at]).sum(axis=1), met.sum(axis=1)

    def _items(self, lists: np.ndarray) -> np.ndarray:
        keys = self._history.keys
        at = np.minimum(np.searchsorted(keys, lists), len(keys) - 1)
        return np.where(keys[at] == lists, at, len(keys))

    def _hits(self, lists: np.ndarray) -> np.ndarray:
        return np.isin(np.arange(len(lists))[:, None] * self._width + self._items(lists), self._answers)

    def _unlike_pairs(self, items: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each list: the sum over its ordered pairs of 1 - cosine of their audiences, and their number."""
        total = np.zeros((len(items), _SKETCH), np.float32)
        for column in items.T:
            total += self._audiences[column]
        alike = (total**2).sum(axis=1) - (self._audiences**2).sum(axis=1)[items].sum(axis=1)
        pairs = places * (places - 1)
        return pairs - alike, pairs

    def _warm_places(self, liked: np.ndarray) -> np.ndarray:
        """For each item, how many events have been played when it stops being new."""
        if not self._split.replayed:
            liked = liked[~self._split.tested[liked]]
            warm = np.bincount(self._history.items[liked], minlength=self._width) >= COLD_USERS
            return np.where(warm, 0, np.inf)
        items, places = self._history.items[liked], places_of(self._history.profiles)[liked]
        places = places[np.lexsort((places, items))]
        decisive = np.minimum(np.cumsum(self._fans) - self._fans + COLD_USERS - 1, len(places) - 1)
        return np.where(self._fans >= COLD_USERS, places[decisive] + 1, np.inf)


def _audiences(users: np.ndarray, items: np.ndarray, width: int) -> np.ndarray:
    """A unit vector for each item, whose dot products estimate the cosine of their sets of users."""
    random = np.random.default_rng(0)
    buckets, signs = random.integers(_SKETCH, size=users.max() + 1), random.choice([-1, 1], users.max() + 1)
    vectors = coo_matrix((signs[users], (items, buckets[users])), (width, _SKETCH), np.float32).toarray()
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
