"""Content vectors by slot, and an index from terms to the items that most need content to be found."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.state.table import FANS, ItemTable
from stream_rec.engine.state.terms import MAX_TERMS, unit_terms
from stream_rec.schema.items import Interests, Item

BUCKETS = 1 << 18
POSTINGS = 32  # items kept for each term
PROBES = 8  # terms looked up for each user
COLD_USERS = 5  # an item with fewer is too new for co-occurrence to find

# A packed term is its hash bucket, then _LEVEL_BITS of signed weight, in which _FULL_LEVEL stands for 1.
_LEVEL_BITS, _LEVEL_MASK, _FULL_LEVEL = 8, 255, 127
_SLOT_HASH = 1024


def pack(described: Sequence[Item | Interests | None]) -> np.ndarray:
    """(described, MAX_TERMS) int32: the packed terms of each, ended by zeros."""
    packed = np.zeros((len(described), MAX_TERMS), np.int32)
    for row, metadata in enumerate(described):
        if metadata is not None:
            terms = [
                zlib.crc32(term.encode()) % BUCKETS << _LEVEL_BITS | level & _LEVEL_MASK
                for term, weight in unit_terms(metadata).items()
                if (level := round(_FULL_LEVEL * weight))
            ]
            packed[row, : len(terms)] = terms
    return packed


class TermSeeds(NamedTuple):
    """What to match for each user: n packed vectors, and one or more ways of weighting them."""

    terms: np.ndarray  # (users, n, MAX_TERMS)
    weights: np.ndarray  # (users, views, n)


class _Buckets(NamedTuple):
    """The index, as arrays over BUCKETS."""

    holders: np.ndarray  # how many items have the term
    postings: np.ndarray  # (BUCKETS, POSTINGS): the slots of some of them
    posted: np.ndarray  # how many were ever put there, which may be more than POSTINGS
    sums: np.ndarray  # scratch for one user's weights, left all zero


class ContentIndex:
    def __init__(self, table: ItemTable) -> None:
        self._table = table
        self.described = 0  # items that have any term
        self._terms = np.zeros((0, MAX_TERMS), np.int32)
        # Zeroed pages take no memory until they are written, so all this is free without a catalogue.
        self._buckets = _Buckets(
            holders=np.zeros(BUCKETS, np.int32),
            postings=np.zeros((BUCKETS, POSTINGS), np.int32),
            posted=np.zeros(BUCKETS, np.int32),
            sums=np.zeros(BUCKETS, np.float32),
        )

    @property
    def terms(self) -> np.ndarray:
        """The packed vector of each slot."""
        if len(self._terms) < self._table.capacity:
            grown = np.zeros((self._table.capacity, MAX_TERMS), np.int32)
            grown[: len(self._terms)] = self._terms
            self._terms = grown
        return self._terms

    def put(self, slots: np.ndarray, items: Sequence[Item | None]) -> None:
        """Replace the vectors of these distinct slots."""
        self._count(self.terms[slots], -1)
        self.terms[slots] = packed = pack(items)
        self._count(packed, 1)
        cold = self._table.stats[slots, FANS] < COLD_USERS
        _post(self._buckets, self.terms, slots, cold)

    def renumber(self, new_slots: np.ndarray) -> None:
        """Follow `ItemTable.keep`."""
        if self.described:
            self._count(self.terms[new_slots < 0], -1)
            self._terms = self.terms[new_slots >= 0]
            self.reindex()

    def reindex(self) -> None:
        """Give each term's places to its items with the fewest users, and among those to the newest."""
        if self.described:
            size = self._table.size
            order = np.argsort(-self._table.stats[:size, FANS], kind="stable")[::-1].astype(np.int32)
            self._buckets.posted[:] = 0
            _post(self._buckets, self.terms, order, np.zeros(size, bool))

    def around(self, seeds: TermSeeds) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Items under each user's most telling terms with a rough score, as (slots, scores, starts).

        The seeds have one view, and begin with the user's stated interests.
        """
        return _around(self._buckets, self.described, seeds)

    def scores(self, seeds: TermSeeds, candidates: np.ndarray) -> np.ndarray:
        """(users, views, candidates): the weighted sum of dot products, with common terms counting less."""
        return _score(self._buckets, self.described, seeds, self.terms, candidates)

    def _count(self, packed: np.ndarray, sign: int) -> None:
        np.add.at(self._buckets.holders, packed[packed != 0] >> _LEVEL_BITS, np.int32(sign))
        self.described += sign * int(np.count_nonzero(packed[:, 0]))


@kernel
def _post(buckets: _Buckets, terms: np.ndarray, slots: np.ndarray, displace: np.ndarray) -> None:
    """List each of `slots` (n,) under its `terms` (capacity, MAX_TERMS).

    A full list takes an item only if it is flagged in `displace` (n,), in place of its last entries in turn.
    """
    postings, posted = buckets.postings, buckets.posted
    for i in range(len(slots)):
        for term in terms[slots[i]]:
            if term == 0:
                break
            bucket = term >> _LEVEL_BITS
            count = posted[bucket]
            present = False
            if count < POSTINGS or displace[i]:
                for at in range(min(count, POSTINGS)):
                    present |= postings[bucket, at] == slots[i]
                if not present:
                    place = count if count < POSTINGS else POSTINGS - 1 - count % POSTINGS
                    postings[bucket, place] = slots[i]
                    posted[bucket] += 1


@kernel(fastmath=True, error_model="numpy")
def _spread(
    buckets: _Buckets, items: int, terms: np.ndarray, weights: np.ndarray, touched: np.ndarray
) -> int:
    """Add one user's `terms` (n, MAX_TERMS) by `weights` (n,) into `buckets.sums`.

    Each is scaled by its rarity among the `items`, from 1 down toward 0. Lists the buckets in `touched`,
    for the caller to clear, and returns their number.
    """
    holders, sums = buckets.holders, buckets.sums
    count = 0
    for age in range(len(terms)):
        if weights[age] == 0:
            continue
        for t in range(MAX_TERMS):
            term = terms[age, t]
            if term == 0:
                break
            touched[count] = bucket = term >> _LEVEL_BITS
            count += sums[bucket] == 0
            sums[bucket] += weights[age] * np.float32(np.int8(term & _LEVEL_MASK))
    scale = np.float32(1 / (_FULL_LEVEL * _FULL_LEVEL * np.log(items + 1.0)))
    for bucket in touched[:count]:
        sums[bucket] *= scale * np.log(np.float32(items + 1) / np.float32(max(holders[bucket], 1)))
    return count


@kernel
def _around(buckets: _Buckets, items: int, seeds: TermSeeds) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slots posted under each user's PROBES heaviest terms, their scores, and starts of (users + 1,)."""
    holders, postings, posted, sums = buckets
    terms, weights = seeds
    slots = np.empty(len(terms) * PROBES * POSTINGS, np.int32)
    scores, starts = np.empty(len(slots), np.float32), np.empty(len(terms) + 1, np.int64)
    touched = np.empty(terms.shape[1] * MAX_TERMS, np.int32)
    places = np.empty(_SLOT_HASH, np.int64)  # of slots in the result; a collision only splits an item's score
    places.fill(-1)
    starts[0] = end = 0
    for user in range(len(terms)):
        count = _spread(buckets, items, terms[user], weights[user, 0], touched)
        stated_interests = terms[user, 0, 0] != 0
        for bucket in touched[:count]:
            # A term that only one item has leads back to that item, unless the user stated it. One that
            # many have lists only a few of them, and those are less likely to be the best.
            useful = holders[bucket] > 1 or stated_interests
            sums[bucket] *= useful * np.sqrt(POSTINGS / max(holders[bucket], POSTINGS))
        for _ in range(PROBES):
            best, weight = 0, np.float32(0)
            for bucket in touched[:count]:
                if sums[bucket] > weight:
                    best, weight = bucket, sums[bucket]
            if weight == 0:
                break
            sums[best] = 0
            for at in range(min(posted[best], POSTINGS)):
                slot = postings[best, at]
                place = places[slot & (_SLOT_HASH - 1)]
                if place < starts[user] or slots[place] != slot:
                    places[slot & (_SLOT_HASH - 1)] = place = end
                    slots[end], scores[end] = slot, 0
                    end += 1
                scores[place] += weight
        for bucket in touched[:count]:
            sums[bucket] = 0
        starts[user + 1] = end
    return slots, scores, starts


@kernel(fastmath=True)
def _score(
    buckets: _Buckets, items: int, seeds: TermSeeds, terms: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """(users, views, width), for candidates of (users, width) whose vectors are rows of `terms`."""
    sums, views = buckets.sums, seeds.weights.shape[1]
    scores = np.zeros((len(candidates), views, candidates.shape[1]), np.float32)
    touched = np.empty(seeds.terms.shape[1] * MAX_TERMS, np.int32)
    for user in range(len(candidates)):
        for view in range(views):
            count = _spread(buckets, items, seeds.terms[user], seeds.weights[user, view], touched)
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
                        total += sums[np.uint32(term >> _LEVEL_BITS)] * np.float32(
                            np.int8(term & _LEVEL_MASK)
                        )
                scores[user, view, c] = total
            for bucket in touched[:count]:
                sums[bucket] = 0
    return scores
