"""A number for each term that some item has, so that two different terms never match."""

from collections.abc import Sequence

import numpy as np

from stream_rec.engine.state.fitted import Fitted
from stream_rec.engine.state.term_index import FULL_LEVEL, LEVEL_BITS, LEVEL_MASK, MAX_NUMBERS
from stream_rec.engine.state.terms import MAX_TERMS, unit_terms
from stream_rec.ids import item_key
from stream_rec.schema.items import Interests, Item


class Vocabulary:
    """Numbers run from 1 and differ between processes. A term's key, a 64-bit hash, is the same in all."""

    def __init__(self) -> None:
        self.keys = np.zeros(MAX_NUMBERS, np.uint64)  # by number. Zeroed pages take no memory until written
        self._numbers: dict[int, int] = {}
        self._free: list[int] = []
        self._rows = np.zeros(MAX_NUMBERS, np.int32)
        self._rows_among: np.ndarray | None = None  # the keys that `_rows` points into
        self._unplaced: list[int] = []  # the numbers that were given out since

    def pack(self, described: Sequence[Item | Interests | None], learn: bool = False) -> np.ndarray:
        """(described, MAX_TERMS) int32: the packed terms of each, ended by zeros.

        Unknown terms are left out, unless they are to be learned and there is a number left.
        """
        packed = np.zeros((len(described), MAX_TERMS), np.int32)
        for row, metadata in enumerate(described):
            if metadata is not None:
                terms = [
                    number << LEVEL_BITS | level & LEVEL_MASK
                    for term, weight in unit_terms(metadata).items()
                    if (level := round(FULL_LEVEL * weight))
                    and (number := self._numbers.get(key := item_key(term)) or (learn and self._add(key)))
                ]
                packed[row, : len(terms)] = terms
        return packed

    def release(self, numbers: np.ndarray) -> None:
        """Forget these distinct terms, which no item has any more."""
        for key in self.keys[numbers].tolist():
            self._free.append(self._numbers.pop(key))

    def rows_among(self, keys: np.ndarray) -> np.ndarray:
        """By number, each term's place in these ascending keys, or -1. Quick when asked again."""
        if keys is not self._rows_among or self._unplaced:
            everything = slice(1 + len(self._numbers) + len(self._free))
            stale = self._unplaced if keys is self._rows_among else everything
            self._rows[stale] = Fitted(keys).rows_of(self.keys[stale])
            self._rows_among, self._unplaced = keys, []
        return self._rows

    def _add(self, key: int) -> int:
        """The term's new number, or 0 if there is none left."""
        number = self._free.pop() if self._free else len(self._numbers) + 1
        if number == MAX_NUMBERS:
            return 0
        self._numbers[key], self.keys[number] = number, key
        if len(self._unplaced) > len(self._numbers):  # nobody is asking, and the list must not grow for ever
            self._rows_among, self._unplaced = None, []
        if self._rows_among is not None:
            self._unplaced.append(number)
        return number
