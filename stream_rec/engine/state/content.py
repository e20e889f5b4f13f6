"""What the catalogue says of each slot: its terms, its embeddings, and whether it is still new."""

from collections.abc import Sequence

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.state.embeddings import Embeddings, Given
from stream_rec.engine.state.table import BORN, FANS, ItemTable
from stream_rec.engine.state.term_index import Seeds, TermIndex, with_room
from stream_rec.engine.state.vocabulary import Vocabulary
from stream_rec.schema.items import TEXT_MODEL_BYTES, Item

COLD_USERS = 5  # an item with fewer is too new for co-occurrence to find
# An item is new until it has this many users, or has had this long to find them.
NEW_USERS, NEW_SECONDS = 20, 14 * 86400
_BLANK = Item("")


class ContentIndex:
    def __init__(self, table: ItemTable) -> None:
        self._table = table
        self.vocabulary, self.index = Vocabulary(), TermIndex(table)
        self.given = Embeddings(table)  # as the entries bring them
        self.texts = Embeddings(table)  # as a sentence model makes them
        self.embeddings: list[Embeddings] = []  # those of the two that some item has
        self.described = False  # whether any item has a term or an embedding
        self._arrivals = np.zeros(0)

    @property
    def arrivals(self) -> np.ndarray:
        """By slot: when the entry was stored or, if later, published. 0 where that is not known."""
        self._arrivals = with_room(self._arrivals, self._table)
        return self._arrivals

    def put(self, slots: np.ndarray, items: Sequence[Item | None]) -> None:
        """Replace what is known of these distinct slots."""
        entries = [item or _BLANK for item in items]
        self.arrivals[slots] = [max(item.first_seen or 0, item.published_at or 0) for item in entries]
        cold = self._table.stats[slots, FANS] < COLD_USERS
        self.vocabulary.release(self.index.put(slots, self.vocabulary.pack(items, learn=True), cold))
        self.given.put(slots, [item.embedding for item in entries], cold)
        self.texts.put(slots, [_levels(item.text_vector) for item in entries], cold)
        self._take_stock()

    def renumber(self, new_slots: np.ndarray) -> None:
        """Follow `ItemTable.keep`, after which `reindex` is due."""
        self._arrivals = self.arrivals[new_slots >= 0]
        self.vocabulary.release(self.index.renumber(new_slots))
        for kind in self.embeddings:
            kind.renumber(new_slots)
        self._take_stock()

    def reindex(self, clock: float) -> None:
        """Give each term's places to its newest new items, and the rest to those with the fewest users."""
        if self.described:
            ranks = _posting_ranks(self._table.stats[: self._table.size], self.arrivals, clock)
            order = np.argsort(-ranks, kind="stable")[::-1].astype(np.int32)
            for index in (self.index, *(kind.sketches for kind in self.embeddings)):
                index.reindex(order)

    def has(self, slots: np.ndarray) -> np.ndarray:
        """Flags the slots that have a term or an embedding."""
        flags = self.index.terms[slots, 0] != 0
        for kind in self.embeddings:
            flags |= kind.has(slots)
        return flags

    def scores(self, seeds: Seeds, candidates: np.ndarray) -> np.ndarray:
        """(users, views, candidates): how well each matches the seeds, by its terms and its embeddings."""
        scores = self.index.scores(seeds, candidates)
        for kind in self.embeddings:
            scores += kind.scores(seeds, candidates)
        return scores

    def _take_stock(self) -> None:
        self.embeddings = [kind for kind in (self.given, self.texts) if kind.dimensions]
        self.described = bool(self.index.described or self.embeddings)


def _levels(text_vector: bytes) -> Given:
    return np.frombuffer(text_vector, np.int8, offset=TEXT_MODEL_BYTES) if text_vector else ()


@kernel(inline="always")
def new_since(fans: float, born: float, arrival: float, clock: float) -> float:
    """When a new item had its first event, or else arrived, or else the clock. -1 if it is not new."""
    since = born or arrival or clock
    return since if fans < NEW_USERS and clock - since < NEW_SECONDS else -1.0


@kernel
def _posting_ranks(stats: np.ndarray, arrivals: np.ndarray, clock: float) -> np.ndarray:
    """For each row of `stats`, a number that is lower for an item that should be listed sooner."""
    ranks = np.empty(len(stats))
    for slot in range(len(stats)):
        since = new_since(stats[slot, FANS], stats[slot, BORN], arrivals[slot], clock)
        ranks[slot] = -since if since >= 0 else 1 + stats[slot, FANS]
    return ranks
