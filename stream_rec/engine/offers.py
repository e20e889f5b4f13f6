"""The one form in which candidates are proposed: for each user, slots in order of preference."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel

_BANDS = 256
_BAND_BITS = 20  # the low bits of a float32 that a band ignores, which leaves eight bands to a doubling


class Offers(NamedTuple):
    """User u is offered `slots[begins[u]:ends[u]]`, the best first. A slot of -1 is passed over."""

    slots: np.ndarray
    begins: np.ndarray
    ends: np.ndarray


class Proposal(NamedTuple):
    offers: Offers
    share: float | np.ndarray  # of the candidates that these may fill: one number, or one for each user


def share_by(flags: np.ndarray, flagged: float, others: float) -> float | np.ndarray:
    """A `Proposal.share` that goes by a flag for each user. If all agree it is one number, for speed."""
    count = np.count_nonzero(flags)
    return flagged if count == len(flags) else np.where(flags, flagged, others) if count else others


def same_for_all(slots: np.ndarray, users: int) -> Offers:
    return Offers(np.ascontiguousarray(slots), np.zeros(users, np.int64), np.array([len(slots)] * users))


def each_their_own(slots: Sequence[np.ndarray]) -> Offers:
    """From an array of slots for each user."""
    starts = np.array([0, *accumulate(map(len, slots))])
    return Offers(np.concatenate(slots), starts[:-1], starts[1:])


def by_score(slots: np.ndarray, scores: np.ndarray, starts: np.ndarray) -> Offers:
    """User u has the slots and float32 scores from `starts[u]` up to `starts[u + 1]`.

    Only positive scores are offered, and they are sorted roughly, in bands of about 9%.
    """
    return Offers(*_sort_roughly(slots, starts, scores, starts))


def by_score_table(slots: np.ndarray, scores: np.ndarray) -> Offers:
    """The same for users who all score the same (n,) slots, with scores of (users, n)."""
    return Offers(*_sort_table(slots, scores.ravel(), len(scores)))


def in_turns(first: Offers, second: Offers) -> Offers:
    """Each user's offers from both, one from each in turn for as long as both last."""
    return Offers(*_in_turns(first, second))


@kernel
def _in_turns(first: Offers, second: Offers) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Offers`."""
    lengths = first.ends - first.begins + second.ends - second.begins
    ends = np.cumsum(lengths)
    slots, end = np.empty(lengths.sum(), np.int32), 0
    for user in range(len(lengths)):
        for turn in range(lengths[user]):
            if first.begins[user] + turn < first.ends[user]:
                slots[end], end = first.slots[first.begins[user] + turn], end + 1
            if second.begins[user] + turn < second.ends[user]:
                slots[end], end = second.slots[second.begins[user] + turn], end + 1
    return slots, ends - lengths, ends


@kernel
def _sort_table(
    slots: np.ndarray, scores: np.ndarray, users: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Offers`, from (n,) slots and (users x n,) scores."""
    return _sort_roughly(slots, np.zeros(users, np.int64), scores, np.arange(users + 1) * len(slots))


@kernel
def _sort_roughly(
    slots: np.ndarray, slot_starts: np.ndarray, scores: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Offers`. User u's scores begin at `starts[u]`, and their slots at `slot_starts[u]`.

    A counting sort: positive floats order as their bits do, so the bits give the band directly.
    """
    bits = scores.view(np.int32)
    ordered, bands = np.empty(starts[-1], np.int32), np.empty(len(slots), np.uint16)
    ends = np.empty(len(starts) - 1, np.int64)
    places = np.empty(_BANDS + 1, np.uint32)  # the extra band is for the scores that are not positive
    for user in range(len(ends)):
        begin, end = starts[user], starts[user + 1]
        own_bits, own_bands, own_slots = bits[begin:end], bands[: end - begin], slots[slot_starts[user] :]
        top = np.int32(0)
        for at in range(len(own_bits)):
            top = max(top, own_bits[at])
        for at in range(len(own_bits)):
            below = np.int32(top - own_bits[at]) >> _BAND_BITS
            own_bands[at] = np.minimum(below, _BANDS - 1) if own_bits[at] > 0 else _BANDS
        places.fill(0)
        for at in range(len(own_bands)):
            places[own_bands[at]] += 1
        place = begin
        for band in range(len(places)):
            places[band], place = place, place + places[band]
        ends[user] = places[_BANDS]
        for at in range(len(own_bands)):
            place_in_band = places[own_bands[at]]
            ordered[place_in_band] = own_slots[at]
            places[own_bands[at]] = place_in_band + 1
    return ordered, starts[:-1], ends
