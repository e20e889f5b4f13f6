"""Content vectors by slot, and an index from terms to the items that most need content to be found."""

import zlib
from collections.abc import Sequence

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.state.table import FANS, ItemTable
from stream_rec.engine.state.terms import MAX_TERMS, unit_terms
from stream_rec.schema.items import Interests, Item

BUCKETS = 1 << 18
POSTINGS = 32  # items kept for each term
PROBES = 8  # terms looked up for each user
COLD_USERS = 5  # an item with fewer is too new for co-occurrence to find


def pack(sources: Sequence[Item | Interests | None]) -> np.ndarray:
    """(sources, MAX_TERMS) int32, ended by zeros: a term's hash bucket, then 8 bits of signed weight."""
    packed = np.zeros((len(sources), MAX_TERMS), np.int32)
    for row, source in enumerate(sources):
        if source is not None:
            terms = [
                zlib.crc32(term.encode()) % BUCKETS << 8 | level & 255
                for term, weight in unit_terms(source).items()
                if (level := round(127 * weight))
            ]
            packed[row, : len(terms)] = terms
    return packed


class ContentIndex:
    """`sources` is (users, n, MAX_TERMS) packed vectors, and `weights` ends in that n."""

    def __init__(self, table: ItemTable) -> None:
        self._table = table
        self.described = 0  # items that have any term
        self._terms = np.zeros((0, MAX_TERMS), np.int32)
        # Zeroed pages take no memory until they are written, so all this is free without a catalogue.
        self._holders = np.zeros(BUCKETS, np.int32)
        self._posted = np.zeros(BUCKETS, np.int32)
        self._postings = np.zeros((BUCKETS, POSTINGS), np.int32)
        self._profile = np.zeros(BUCKETS, np.float32)

    @property
    def terms(self) -> np.ndarray:
        """The packed vector of each slot."""
        if len(self._terms) < self._table.capacity:
            grown = np.zeros((self._table.capacity, MAX_TERMS), np.int32)
            grown[: len(self._terms)] = self._terms
            self._terms = grown
        return self._terms

    def put(self, slots: np.ndarray, items: Sequence[Item]) -> None:
        """Replace the vectors of these distinct slots."""
        self._count(self.terms[slots], -1)
        self.terms[slots] = packed = pack(items)
        self._count(packed, 1)
        cold = self._table.stats[slots, FANS] < COLD_USERS
        _post(slots, cold, self.terms, self._postings, self._posted)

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
            self._posted[:] = 0
            _post(order, np.zeros(size, bool), self.terms, self._postings, self._posted)

    def offers(self, sources: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Items under each user's most telling terms with a rough score, as (slots, scores, starts)."""
        return _offer(
            sources, weights, self._holders, self.described, self._profile, self._postings, self._posted
        )

    def scores(self, sources: np.ndarray, weights: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """(users, views, candidates): the weighted sum of dot products, with common terms counting less."""
        return _score(sources, weights, self._holders, self.described, self._profile, self.terms, candidates)

    def _count(self, packed: np.ndarray, sign: int) -> None:
        np.add.at(self._holders, packed[packed != 0] >> 8, np.int32(sign))
        self.described += sign * int(np.count_nonzero(packed[:, 0]))


@kernel
def _post(
    slots: np.ndarray, displace: np.ndarray, terms: np.ndarray, postings: np.ndarray, posted: np.ndarray
) -> None:
    """A full list takes an item only with `displace`, in place of the entries at its end, in turn."""
    for i in range(len(slots)):
        for term in terms[slots[i]]:
            if term == 0:
                break
            bucket = term >> 8
            count = posted[bucket]
            present = False
            if count < POSTINGS or displace[i]:
                for at in range(min(count, POSTINGS)):
                    present |= postings[bucket, at] == slots[i]
                if not present:
                    postings[bucket, count if count < POSTINGS else POSTINGS - 1 - count % POSTINGS] = slots[
                        i
                    ]
                    posted[bucket] += 1


@kernel(fastmath=True, error_model="numpy")
def _spread(
    sources: np.ndarray,
    weights: np.ndarray,
    holders: np.ndarray,
    items: int,
    profile: np.ndarray,
    buckets: np.ndarray,
) -> int:
    """Sum one user's vectors into `profile`, each term scaled by its rarity, from 1 down toward 0.

    Lists the buckets it touched, for the caller to clear, and returns their number.
    """
    count = 0
    for age in range(len(sources)):
        for t in range(MAX_TERMS if weights[age] else 0):
            term = sources[age, t]
            if term == 0:
                break
            buckets[count] = term >> 8
            count += profile[term >> 8] == 0
            profile[term >> 8] += weights[age] * np.float32(np.int8(term & 255))
    scale = np.float32(1 / (127 * 127 * np.log(items + 1.0)))
    for bucket in buckets[:count]:
        profile[bucket] *= scale * np.log(np.float32(items + 1) / np.float32(max(holders[bucket], 1)))
    return count


@kernel
def _offer(
    sources: np.ndarray,
    weights: np.ndarray,
    holders: np.ndarray,
    items: int,
    profile: np.ndarray,
    postings: np.ndarray,
    posted: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    slots = np.empty(len(sources) * PROBES * POSTINGS, np.int32)
    scores, starts = np.empty(len(slots), np.float32), np.empty(len(sources) + 1, np.int64)
    buckets = np.empty(sources.shape[1] * MAX_TERMS, np.int32)
    places = np.empty(1024, np.int64)  # a small hash of slots; a collision only splits an item's score
    places.fill(-1)
    starts[0] = end = 0
    for user in range(len(sources)):
        count = _spread(sources[user], weights[user], holders, items, profile, buckets)
        for bucket in buckets[:count]:
            # A term that only one item has leads back to that item, unless the user stated it. One that
            # many have lists only a few of them, and those are less likely to be the best.
            useful = holders[bucket] > 1 or sources[user, 0, 0] != 0
            profile[bucket] *= useful * np.sqrt(POSTINGS / max(holders[bucket], POSTINGS))
        for _ in range(PROBES):
            best, weight = 0, np.float32(0)
            for bucket in buckets[:count]:
                if profile[bucket] > weight:
                    best, weight = bucket, profile[bucket]
            profile[best] = 0
            for at in range(min(posted[best], POSTINGS) if weight else 0):
                slot = postings[best, at]
                place = places[slot & 1023]
                if place < starts[user] or slots[place] != slot:
                    places[slot & 1023] = place = end
                    slots[end], scores[end] = slot, 0
                    end += 1
                scores[place] += weight
        for bucket in buckets[:count]:
            profile[bucket] = 0
        starts[user + 1] = end
    return slots, scores, starts


@kernel(fastmath=True)
def _score(
    sources: np.ndarray,
    weights: np.ndarray,
    holders: np.ndarray,
    items: int,
    profile: np.ndarray,
    terms: np.ndarray,
    candidates: np.ndarray,
) -> np.ndarray:
    scores = np.zeros((len(sources), weights.shape[1], candidates.shape[1]), np.float32)
    buckets = np.empty(sources.shape[1] * MAX_TERMS, np.int32)
    for user in range(len(sources)):
        for view in range(weights.shape[1]):
            count = _spread(sources[user], weights[user, view], holders, items, profile, buckets)
            for c in range(candidates.shape[1] if count else 0):
                slot, total = candidates[user, c], np.float32(0)
                # Eight terms at a time, as the end of a vector is a branch that no processor predicts.
                for begin in range(0, MAX_TERMS, 8):
                    if terms[slot, begin] == 0:
                        break
                    for t in range(8):
                        term = terms[slot, begin + t]
                        total += profile[np.uint32(term >> 8)] * np.float32(np.int8(term & 255))
                scores[user, view, c] = total
            for bucket in buckets[:count]:
                profile[bucket] = 0
    return scores
