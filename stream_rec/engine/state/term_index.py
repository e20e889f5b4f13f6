"""Sparse vectors by slot, and an index from their terms to the items that most need it to be found."""

from typing import NamedTuple

import numpy as np

from stream_rec.compiled import bare, kernel
from stream_rec.engine.state.table import ItemTable
from stream_rec.engine.state.terms import MAX_TERMS

LISTS = 1 << 18  # of postings. Past so many, terms share a list, which changes what is offered and no score
POSTINGS = 32  # items kept for each term
PROBES = 8  # terms looked up for each user
INTEREST_WEIGHT = 1.5  # stated interests count as this many full watches just now, roughly

# A packed term is its number, then LEVEL_BITS of signed weight, in which FULL_LEVEL stands for 1.
LEVEL_BITS, LEVEL_MASK, FULL_LEVEL = 8, 255, 127
MAX_NUMBERS = 1 << (31 - LEVEL_BITS)
_SLOT_HASH = 1024


class Seeds(NamedTuple):
    """What to match for each user: n items, in one or more ways of weighting them, and stated interests."""

    slots: np.ndarray  # (users, n)
    weights: np.ndarray  # (users, views, n)
    stated: np.ndarray  # (users, MAX_TERMS) packed terms, which count in every view; (users, 0) for none

    @classmethod
    def of(cls, slots: np.ndarray, weights: np.ndarray, stated: np.ndarray | None = None) -> "Seeds":
        return cls(slots, weights, np.empty((len(slots), 0), np.int32) if stated is None else stated)


class _Arrays(NamedTuple):
    """The index, by the number of a term."""

    holders: np.ndarray  # how many items have the term
    commonness: np.ndarray  # the logarithm of that
    sums: np.ndarray  # scratch for one user's weights, left all zero
    postings: np.ndarray  # (LISTS, POSTINGS): the slots of some of its holders
    posted: np.ndarray  # (LISTS,): how many each list has


def with_room(by_slot: np.ndarray, table: ItemTable) -> np.ndarray:
    """The array itself if it has a row for every slot of the table, and else a copy with zeros added."""
    if len(by_slot) >= table.capacity:
        return by_slot
    grown = np.zeros((table.capacity, *by_slot.shape[1:]), by_slot.dtype)
    grown[: len(by_slot)] = by_slot
    return grown


class TermIndex:
    def __init__(self, table: ItemTable) -> None:
        self._table = table
        self.described = 0  # items that have any term
        self._terms = np.zeros((0, MAX_TERMS), np.int32)
        # Zeroed pages take no memory until they are written, so all this is free without a catalogue.
        self._arrays = _Arrays(
            holders=np.zeros(MAX_NUMBERS, np.int32),
            commonness=np.zeros(MAX_NUMBERS, np.float32),
            sums=np.zeros(MAX_NUMBERS, np.float32),
            postings=np.zeros((LISTS, POSTINGS), np.int32),
            posted=np.zeros(LISTS, np.int32),
        )

    @property
    def terms(self) -> np.ndarray:
        """The packed vector of each slot."""
        self._terms = with_room(self._terms, self._table)
        return self._terms

    def put(self, slots: np.ndarray, packed: np.ndarray, urgent: np.ndarray) -> np.ndarray:
        """Replace the vectors of these distinct slots. Those flagged `urgent` are listed before others.

        Returns the numbers of the terms that have lost their last item.
        """
        self._count(packed, 1)
        unused = self._count(self.terms[slots], -1)
        self.terms[slots] = packed
        _post(self._arrays, self.terms, slots, urgent)
        return unused

    def renumber(self, new_slots: np.ndarray) -> np.ndarray:
        """Follow `ItemTable.keep`, after which `reindex` is due. Returns what `put` does."""
        if not self.described:
            return np.zeros(0, np.int32)
        unused = self._count(self.terms[new_slots < 0], -1)
        self._terms = self.terms[new_slots >= 0]
        self._arrays.posted[:] = 0
        return unused

    def reindex(self, order: np.ndarray) -> None:
        """Give each term's places to those of its items that come first in this order of all slots."""
        if self.described:
            self._arrays.posted[:] = 0
            _post(self._arrays, self.terms, order, np.zeros(len(order), bool))

    def around(self, seeds: Seeds) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Items under each user's most telling terms with a rough score, as (slots, scores, starts).

        The seeds have one view.
        """
        return _around(bare(self._arrays), self.terms, self.described, bare(seeds))

    def scores(self, seeds: Seeds, candidates: np.ndarray) -> np.ndarray:
        """(users, views, candidates): the weighted sum of dot products, with common terms counting less."""
        return _score(bare(self._arrays), self.terms, self.described, bare(seeds), candidates)

    def _count(self, packed: np.ndarray, sign: int) -> np.ndarray:
        numbers, holders = packed[packed != 0] >> LEVEL_BITS, self._arrays.holders
        np.add.at(holders, numbers, np.int32(sign))
        self._arrays.commonness[numbers] = np.log(np.maximum(holders[numbers], 1))
        self.described += sign * int(np.count_nonzero(packed[:, 0]))
        return np.unique(numbers[holders[numbers] == 0])


@kernel
def _post(arrays: _Arrays, terms: np.ndarray, slots: np.ndarray, urgent: np.ndarray) -> None:
    """List each of `slots` (n,) under its `terms` (capacity, MAX_TERMS), at the end of a list that has room.

    One that is flagged in `urgent` (n,) goes first, where it wins ties, and may push the last one out.
    """
    postings, posted = arrays.postings, arrays.posted
    for i in range(len(slots)):
        for term in terms[slots[i]]:
            if term == 0:
                break
            row = (term >> LEVEL_BITS) % LISTS
            count, present = posted[row], False
            if count < POSTINGS or urgent[i]:
                for at in range(count):
                    present |= postings[row, at] == slots[i]
                if not present:
                    place, posted[row] = min(count, POSTINGS - 1), min(count + 1, POSTINGS)
                    while urgent[i] and place > 0:
                        postings[row, place] = postings[row, place - 1]
                        place -= 1
                    postings[row, place] = slots[i]


# Unsigned indices spare numba's check for negative ones in the inner loops.


@kernel(fastmath=True, error_model="numpy", inline="always")
def _spread(
    arrays: _Arrays, terms: np.ndarray, items: int, seeds: Seeds, user: int, view: int, touched: np.ndarray
) -> int:
    """Add the terms of one user's seeds, as one view weighs them, into `arrays.sums`.

    Each is scaled by its rarity among the `items`, from 1 down toward 0. Lists their numbers in `touched`,
    for the caller to clear, and returns how many there are.
    """
    _, commonness, sums, _, _ = arrays
    slots, weights, stated = seeds
    most = np.float32(np.log(max(items, 1) + 1.0))
    scale = np.float32(1 / (FULL_LEVEL * FULL_LEVEL)) / most
    count = 0
    for age in range(-1, slots.shape[1]):  # the stated interests come first
        weight = scale * (np.float32(INTEREST_WEIGHT) if age < 0 else weights[user, view, age])
        if weight == 0:
            continue
        slot = slots[user, max(age, 0)]
        for t in range(stated.shape[1] if age < 0 else MAX_TERMS):
            term = stated[user, t] if age < 0 else terms[slot, t]
            if term == 0:
                break
            touched[np.uint32(count)] = number = np.uint32(term >> LEVEL_BITS)
            count += sums[number] == 0
            sums[number] += weight * np.float32(np.int8(term & LEVEL_MASK)) * (most - commonness[number])
    return count


@kernel
def _around(
    arrays: _Arrays, terms: np.ndarray, items: int, seeds: Seeds
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slots posted under each user's PROBES heaviest terms, their scores, and starts of (users + 1,)."""
    holders, _, sums, postings, posted = arrays
    seeds = Seeds(*seeds)
    users, n = seeds.slots.shape
    slots = np.empty(users * PROBES * POSTINGS, np.int32)
    scores, starts = np.empty(len(slots), np.float32), np.empty(users + 1, np.int64)
    touched = np.empty((n + 1) * MAX_TERMS, np.uint32)
    worth = np.empty(len(touched), np.float32)
    places = np.empty(_SLOT_HASH, np.int64)  # of slots in the result; a collision only splits an item's score
    places.fill(-1)
    starts[0] = end = 0
    for user in range(users):
        count = _spread(arrays, terms, items, seeds, user, 0, touched)
        stated_interests = seeds.stated.shape[1] > 0 and seeds.stated[user, 0] != 0
        for at in range(count):
            # A term that only one item has leads back to that item, unless the user stated it. One that
            # many have lists only a few of them, and those are less likely to be the best.
            number = touched[at]
            useful = holders[number] > 1 or stated_interests
            worth[at] = sums[number] * useful * np.sqrt(POSTINGS / max(holders[number], POSTINGS))
            sums[number] = 0
        for _ in range(PROBES):
            best, weight = 0, np.float32(0)
            for at in range(count):
                if worth[at] > weight:
                    best, weight = at, worth[at]
            if weight == 0:
                break
            worth[best], row = 0, touched[best] % LISTS
            for at in range(posted[row]):
                slot = postings[row, at]
                place = places[slot & (_SLOT_HASH - 1)]
                if place < starts[user] or slots[place] != slot:
                    places[slot & (_SLOT_HASH - 1)] = place = end
                    slots[end], scores[end] = slot, 0
                    end += 1
                scores[place] += weight
        starts[user + 1] = end
    return slots, scores, starts


@kernel(fastmath=True)
def _score(
    arrays: _Arrays, terms: np.ndarray, items: int, seeds: Seeds, candidates: np.ndarray
) -> np.ndarray:
    """(users, views, width), for candidates of (users, width) whose vectors are rows of `terms`."""
    seeds = Seeds(*seeds)
    sums, views = _Arrays(*arrays).sums, seeds.weights.shape[1]
    scores = np.zeros((len(candidates), views, candidates.shape[1]), np.float32)
    touched = np.empty((seeds.slots.shape[1] + 1) * MAX_TERMS, np.uint32)
    for user in range(len(candidates)):
        for view in range(views):
            count = _spread(arrays, terms, items, seeds, user, view, touched)
            if count == 0:
                continue
            for c in range(candidates.shape[1]):
                slot, total = candidates[user, c], np.float32(0)
                # Eight terms at a time, as the end of a vector is a branch that no processor predicts.
                for begin in range(0, MAX_TERMS, 8):
                    if terms[slot, begin] == 0:
                        break
                    for t in range(8):
                        term = terms[slot, begin + t]
                        total += sums[np.uint32(term >> LEVEL_BITS)] * np.float32(np.int8(term & LEVEL_MASK))
                scores[user, view, c] = total
            for at in range(count):
                sums[touched[at]] = 0
    return scores
