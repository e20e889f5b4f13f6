"""The content of the fitted items as a matrix, for the fits that relate it to their vectors."""

from typing import NamedTuple

import numpy as np

from stream_rec.engine.scorers.base import FitInput
from stream_rec.engine.state.content import ContentIndex
from stream_rec.engine.state.table import ItemTable
from stream_rec.engine.state.term_index import FULL_LEVEL, LEVEL_BITS
from stream_rec.engine.vectors.regression import Inputs
from stream_rec.ids import item_keys
from stream_rec.schema.items import Item

# These bound the time of a fit and the size of the model. The most used items and terms are kept.
MAX_ITEMS = 30_000
MAX_DENSE_NUMBERS = 10_000_000
MAX_FITTED_TERMS = 50_000


class Described(NamedTuple):
    items: np.ndarray  # positions in `data.keys`
    keys: np.ndarray  # of the terms that have a column, ascending
    inputs: Inputs  # a row for each item: its terms, its own embedding, and that of its text
    given_dimensions: int  # of its own embedding


def described_items(given: FitInput) -> Described | None:
    """None if no fitted item has a term or an embedding."""
    items, entries = _most_used(given)
    table = ItemTable()
    content, slots = ContentIndex(table), table.add(given.data.keys[items])
    content.put(slots, entries)
    has = content.has(slots)
    if not has.any():
        return None
    return Described(items[has], *_inputs(content, slots[has]), content.given.dimensions)


def _most_used(given: FitInput) -> tuple[np.ndarray, list[Item]]:
    """Fitted items that have an entry, as positions in `data.keys`, and those entries."""
    keys = np.fromiter(item_keys(item.item_id for item in given.catalogue), np.uint64, len(given.catalogue))
    _, items, listed = np.intersect1d(given.data.keys, keys, return_indices=True)
    uses = np.bincount(given.data.sequences.items, minlength=len(given.data.keys))[items]
    order = np.argsort(-uses, kind="stable")[:MAX_ITEMS]
    entries = [given.catalogue[at] for at in listed[order].tolist()]
    widest = max((len(item.embedding) + len(item.text_vector) for item in entries), default=0)
    count = MAX_DENSE_NUMBERS // max(widest, 1)
    return items[order[:count]], entries[:count]


def _inputs(content: ContentIndex, slots: np.ndarray) -> tuple[np.ndarray, Inputs]:
    """The ascending keys of the terms that have a column, and a row for each of these slots."""
    from scipy.sparse import csr_matrix

    packed = content.index.terms[slots]
    rows, terms = np.nonzero(packed)[0], packed[packed != 0]
    keys, columns, holders = np.unique(
        content.vocabulary.keys[terms >> LEVEL_BITS], return_inverse=True, return_counts=True
    )
    kept = np.sort(np.argsort(-holders, kind="stable")[:MAX_FITTED_TERMS])
    weights = terms.astype(np.int8) / np.float32(FULL_LEVEL)
    sparse = csr_matrix((weights, (rows, columns)), shape=(len(slots), len(keys)))[:, kept]
    return keys[kept], Inputs(sparse, np.hstack([content.given.vectors(slots), content.texts.vectors(slots)]))
