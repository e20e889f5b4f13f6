"""Plain methods to show a feed beside. Each gives keys of (questions, k), with 0 in empty places."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix

from stream_rec.engine.feeds.orders.takings import Takings
from stream_rec.evaluation.history import History
from stream_rec.evaluation.splits import Split, places_of


def pair_counts(
    history: History, takings: Takings, split: Split, carts: Sequence[np.ndarray], k: int
) -> np.ndarray:
    """By the number of visits that had an item together with a given one, summed over those given.

    It counts every whole visit that had ended by the time of the question. Ties and empty places go to the
    items that were in most visits before the test.
    """
    bounds, items = takings.visit_starts, history.items[takings.positions]
    by_visit = csr_matrix((np.ones(len(items)), items, bounds), (len(bounds) - 1, len(history.keys)))
    by_item, ended = by_visit.T.tocsr(), places_of(history.profiles)[takings.positions[bounds[1:] - 1]]
    popularity = (ended < split.start) @ by_visit
    popular = np.argsort(-popularity, kind="stable")[: np.count_nonzero(popularity)]
    lists = np.zeros((len(split), k), np.uint64)
    for row, cart, place in zip(lists, carts, split.places, strict=True):
        given = np.searchsorted(history.keys, cart)
        visits, shared = np.unique(by_item[given].indices, return_counts=True)
        known = ended[visits] < place
        counts = csr_matrix((shared[known], visits[known], [0, known.sum()]), (1, len(ended))) @ by_visit
        best = counts.indices[np.lexsort((-popularity[counts.indices], -counts.data))]
        room = k + len(given)
        listed = [item for item in dict.fromkeys([*best[:room], *popular[:room]]) if item not in given][:k]
        row[: len(listed)] = history.keys[listed]
    return lists


def own_items(takings: Takings, split: Split, k: int, by_count: bool) -> np.ndarray:
    """The user's own items: the most often taken first if `by_count`, and then the latest."""
    lists = np.zeros((len(split), k), np.uint64)
    for row, user, end in zip(
        lists, split.users, np.searchsorted(takings.positions, split.ends), strict=True
    ):
        own = takings.items[takings.starts[user] : end][::-1]
        keys, ages, counts = np.unique(own, return_index=True, return_counts=True)
        best = keys[np.lexsort((ages, -counts * by_count))[:k]]
        row[: len(best)] = best
    return lists
