"""The values that rules read, as arrays by slot. A column is built on first use, and follows each edit."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.conditions.values import Spelling, number_of, value_of, words_of
from stream_rec.engine.state.catalogue import Catalogue
from stream_rec.engine.state.table import ItemTable
from stream_rec.schema.items import Item

MAX_COLUMNS = 64  # of each kind. Past this, the one that was used the longest ago is dropped
_UNSORTED = 4096  # words that are searched one by one, before all are sorted again


class Numbers:
    """Each slot's value as a number or NaN, and whether it has a value of any type."""

    is_worn = False

    def __init__(self, capacity: int) -> None:
        self.values, self.present = np.full(capacity, np.nan), np.zeros(capacity, bool)

    def put(self, slots: np.ndarray, values: Sequence[Any]) -> None:
        self.values[slots] = list(map(number_of, values))
        self.present[slots] = [value is not None for value in values]

    def move(self, new_slots: np.ndarray, capacity: int) -> None:
        self.values = _moved(self.values, new_slots, capacity, np.nan)
        self.present = _moved(self.present, new_slots, capacity, False)


class Words:
    """Each slot's words by number: slot s has `codes[begins[s]:ends[s]]`. An edit appends the new ones."""

    def __init__(self, capacity: int, spelling: Spelling) -> None:
        self.begins, self.ends = np.zeros(capacity, np.int32), np.zeros(capacity, np.int32)
        self.codes, self._owners = np.zeros(0, np.int32), np.zeros(0, np.int32)
        self.firsts = np.full(capacity, -1, np.int32)  # each slot's first code, which is quicker to reach
        self.code_of: dict[str, int] = {}
        self.most = 0  # words of one slot
        self._spelling = spelling
        self._used = self._replaced = 0
        # The positions in `codes` by code, and where each code's begin, as of the last sorting.
        self._sorted, self._starts = np.zeros(0, np.int64), np.zeros(1, np.int64)

    @property
    def is_worn(self) -> bool:
        """Whether most of it is words that were replaced."""
        return 2 * self._replaced > self._used + _UNSORTED

    def put(self, slots: np.ndarray, values: Sequence[Any]) -> None:
        numbered: dict[Any, list[int]] = {}
        code_of, lists = self.code_of, []
        for value in values:
            key = type(value), value  # True equals 1, but is another word
            if (codes := numbered.get(key)) is None:
                words = dict.fromkeys(words_of(value, self._spelling))
                codes = numbered[key] = [code_of.setdefault(word, len(code_of)) for word in words]
            lists.append(codes)
        lengths = np.fromiter(map(len, lists), np.int32, len(lists))
        begin, end = self._used, self._used + int(lengths.sum())
        if end > len(self.codes):
            self.codes, self._owners = (np.resize(old, end * 5 // 4) for old in (self.codes, self._owners))
        self.codes[begin:end] = np.fromiter(chain.from_iterable(lists), np.int32, end - begin)
        self._owners[begin:end] = np.repeat(slots, lengths)
        self._replaced += int((self.ends[slots] - self.begins[slots]).sum())
        self.ends[slots] = ends = begin + np.cumsum(lengths)
        self.begins[slots] = ends - lengths
        self.firsts[slots] = [codes[0] if codes else -1 for codes in lists]
        self._used, self.most = end, max(self.most, int(lengths.max(initial=0)))

    def move(self, new_slots: np.ndarray, capacity: int) -> None:
        self.begins, self.ends = (_moved(old, new_slots, capacity, 0) for old in (self.begins, self.ends))
        self.firsts = _moved(self.firsts, new_slots, capacity, -1)
        self._owners[: self._used] = new_slots[self._owners[: self._used]]
        self._replaced = self._used - int((self.ends - self.begins).sum())

    def holders(self, words: Sequence[str]) -> np.ndarray | None:
        """The slots that have any of these words, perhaps more than once. None if no slot ever had one."""
        if not (codes := [self.code_of[word] for word in words if word in self.code_of]):
            return None
        if self._used - len(self._sorted) > max(_UNSORTED, self._used // 64):
            self._sorted = np.argsort(self.codes[: self._used])
            self._starts = np.concatenate([[0], np.cumsum(np.bincount(self.codes[: self._used]))])
        starts, done = self._starts, len(self._sorted)
        found = [self._sorted[starts[code] : starts[code + 1]] for code in codes if code + 1 < len(starts)]
        if done < self._used:
            rest = self.codes[done : self._used]
            found.append(done + np.flatnonzero(rest == codes[0] if len(codes) == 1 else np.isin(rest, codes)))
        positions = np.concatenate(found)
        slots = self._owners[positions]
        return slots[(self.begins[slots] <= positions) & (positions < self.ends[slots])]

    def overlaps(self, other: "Words") -> np.ndarray:
        """For each slot, whether it has a word in both columns."""
        translated = np.array([other.code_of.get(word, -1) for word in self.code_of], np.int32)
        own = self.begins, self.ends, translated[self.codes[: self._used]]
        return _overlaps(own, (other.begins, other.ends, other.codes), np.zeros(len(other.code_of) + 1, bool))


class Columns:
    def __init__(self, table: ItemTable, catalogue: Catalogue) -> None:
        self.table, self._catalogue = table, catalogue
        self._numbers: dict[tuple, Numbers] = {}
        self._words: dict[tuple, Words] = {}
        self._tally = np.zeros(1, np.int32)

    def entries(self, slots: np.ndarray) -> list[Item | None]:
        return list(map(self._catalogue.entry, self.table.keys[slots].tolist()))

    def numbers(self, name: str) -> Numbers:
        column = self._numbers.pop((name,), None) or self._filled(Numbers(self.table.capacity), name)
        return _kept(self._numbers, (name,), column)

    def words(self, name: str, spelling: Spelling) -> Words:
        key = name, spelling
        column = self._words.pop(key, None) or self._filled(Words(self.table.capacity, spelling), name)
        return _kept(self._words, key, column)

    def tally(self, words: int) -> np.ndarray:
        """Scratch with room for so many words' counts and for -1. Leave it all zero."""
        if len(self._tally) <= words:
            self._tally = np.zeros(2 * words, np.int32)
        return self._tally

    def put(self, slots: np.ndarray) -> None:
        """Read again the entries of these distinct slots."""
        entries = self.entries(slots) if self._numbers or self._words else []
        kinds: list[dict[tuple, Any]] = [self._numbers, self._words]
        for columns in kinds:
            for key, column in list(columns.items()):
                column.put(slots, [entry and value_of(entry, key[0]) for entry in entries])
                if column.is_worn:
                    del columns[key]

    def move(self, new_slots: np.ndarray) -> None:
        """Follow a table that grew or was renumbered. `new_slots` has each new number or -1, then -1."""
        for columns in (self._numbers, self._words):
            for column in columns.values():
                column.move(new_slots, self.table.capacity)

    def _filled(self, column: Any, name: str) -> Any:
        slots = np.flatnonzero(self.table.listed)
        column.put(slots, [entry and value_of(entry, name) for entry in self.entries(slots)])
        return column


def _kept(columns: dict[tuple, Any], key: tuple, column: Any) -> Any:
    columns[key] = column
    if len(columns) > MAX_COLUMNS:
        del columns[next(iter(columns))]
    return column


def _moved(old: np.ndarray, new_slots: np.ndarray, capacity: int, blank: Any) -> np.ndarray:
    new, kept = np.full(capacity, blank, old.dtype), np.flatnonzero(new_slots >= 0)
    new[new_slots[kept]] = old[kept]
    return new


@kernel
def _overlaps(first: tuple, second: tuple, marked: np.ndarray) -> np.ndarray:
    """A flag for each slot, from the (begins, ends, codes) of two `Words` in the second one's numbers.

    `marked` is scratch by code, whose last place stands for -1.
    """
    (begins, ends, codes), (other_begins, other_ends, other_codes) = first, second
    flags = np.zeros(len(begins), np.bool_)
    for slot in range(len(begins)):
        for at in range(other_begins[slot], other_ends[slot]):
            marked[other_codes[at]] = True
        for at in range(begins[slot], ends[slot]):
            flags[slot] |= marked[codes[at]]
        for at in range(other_begins[slot], other_ends[slot]):
            marked[other_codes[at]] = False
    return flags
