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
        self.given, self.texts = (
            Embeddings(table),
            Embeddings(table),
        )  # the user's own, and of the sentence model
        self._arrivals = np.zeros(0)

    @property
    def embeddings(self) -> list[Embeddings]:
        """The kinds that some item has."""
        return [kind for kind in (self.given, self.texts) if kind.dimensions]

    @property
    def described(self) -> bool:
        """Whether any item has a term or an embedding."""
        return bool(self.index.described or self.embeddings)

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

    def renumber(self, new_slots: np.ndarray) -> None:
        """Follow `ItemTable.keep`, after which `reindex` is due."""
        self._arrivals = self.arrivals[new_slots >= 0]
        self.vocabulary.release(self.index.renumber(new_slots))
        for kind in self.embeddings:
            kind.renumber(new_slots)

    def reindex(self, clock: float) -> None:
        """Give each term's places to its newest new items, and the rest to those with the fewest users."""
        if self.described:
            ranks = _posting_ranks(self._table.stats[: self._table.size], self.arrivals, clock)
            order = np.argsort(-ranks, kind="stable")[::-1].astype(np.int32)
            for index in (self.index, *(kind.sketches for kind in self.embeddings)):
                index.reindex(order)

    def has(self, slots: np.ndarray) -> np.ndarray:
        """Flags the slots that have a term or an embedding."""
        return np.any([self.index.terms[slots, 0] != 0, *(kind.has(slots) for kind in self.embeddings)], 0)

    def scores(self, seeds: Seeds, candidates: np.ndarray) -> np.ndarray:
        """(users, views, candidates): how well each matches the seeds, by its terms and its embeddings."""
        scores = self.index.scores(seeds, candidates)
        for kind in self.embeddings:
            scores += kind.scores(seeds, candidates)
        return scores


def _levels(text_vector: bytes) -> Given:
    return np.frombuffer(text_vector, np.int8, offset=TEXT_MODEL_BYTES) if text_vector else ()


@kernel(inline="always")
def age_if_new(stats: np.ndarray, arrivals: np.ndarray, clock: float, slot: int) -> float:
    """The seconds of stream time since a new item's first event, or else its arrival. -1 if it is not new."""
    age = max(clock - (stats[slot, BORN] or arrivals[slot] or clock), 0.0)
    return age if stats[slot, FANS] < NEW_USERS and age < NEW_SECONDS else -1.0


@kernel
def _posting_ranks(stats: np.ndarray, arrivals: np.ndarray, clock: float) -> np.ndarray:
    """For each row of `stats`, a number that is lower for an item that should be listed sooner."""
    ranks = np.empty(len(stats))
    for slot in range(len(stats)):
        if age_if_new(stats, arrivals, clock, slot) >= 0:
            ranks[slot] = -(stats[slot, BORN] or arrivals[slot] or clock)
        else:
            ranks[slot] = 1 + stats[slot, FANS]
    return ranks
