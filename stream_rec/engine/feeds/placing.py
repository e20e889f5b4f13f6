"""Pins, quotas and caps decide the places of ranked candidates.

A place is filled without regard to the length of the list, so every beginning of a list keeps the rules, and
so do its pages. A pin comes before a cap, and a cap before a quota.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.conditions.values import Spelling
from stream_rec.engine.ranking.filters import keys_of
from stream_rec.engine.ranking.pipeline import Ranked
from stream_rec.engine.state.evidence import Evidence
from stream_rec.settings.feeds import Cap, Pin

WHOLE_LIST = 1 << 20  # the `within` of a cap that has none
_LOOKAHEAD = 30  # places, so that two quotas which fall due together are both met
_SLOT, _PLACE = range(2)  # the columns of pins
_AT_MOST, _WITHIN, _FIRST_PART, _END_PART = range(4)  # and of caps


class _Layout(NamedTuple):
    pins: np.ndarray  # (pins, 2), by place, which counts from 0
    shares: np.ndarray  # (quotas,)
    matches: np.ndarray  # (users, quotas, width): whether a candidate counts for a quota
    caps: np.ndarray  # (caps, 4)
    groups: np.ndarray  # (users, width, parts): a candidate's values of each cap as numbers, and -1 for none
    tally: np.ndarray  # scratch, by such a number, and left all zero


def spelling_of(cap: Cap) -> Spelling:
    return str.casefold if cap.by == "tags" else None


def pinned_slots(evidence: Evidence, pins: Sequence[Pin]) -> np.ndarray:
    return evidence.table.find(keys_of([pin.item_id for pin in pins]))


def place(
    evidence: Evidence,
    ranked: Ranked,
    k: int,
    pins: Sequence[Pin],
    quotas: tuple[Sequence[float], np.ndarray],
    caps: Sequence[Cap],
) -> np.ndarray:
    """Change `ranked.order`, by the quotas' shares and `Bound.flags` among others.

    Returns for each user how many places were filled before no candidate fitted the next one. Where that is
    under k, the pins that are left follow at once, and all other candidates are taken out of `ranked`.
    """
    candidates, shares, matches = ranked.candidates, *quotas
    pinned = np.empty((len(pins), 2), np.int64)
    if pins:
        pinned[:, _SLOT], pinned[:, _PLACE] = pinned_slots(evidence, pins), [pin.place - 1 for pin in pins]
    columns = [evidence.columns.words(cap.by, spelling_of(cap)) for cap in caps]
    groups = np.empty((*candidates.shape, sum([words.most for words in columns])), np.int32)
    limits, part, offset = np.empty((len(caps), 4), np.int64), 0, 0
    for at, (cap, words) in enumerate(zip(caps, columns, strict=True)):
        limits[at] = cap.at_most, cap.within or WHOLE_LIST, part, part + words.most
        _gather(candidates, (words.firsts, words.begins, words.ends, words.codes), groups, limits[at], offset)
        part, offset = part + words.most, offset + len(words.code_of)
    layout = _Layout(pinned, np.array(shares, float), matches, limits, groups, evidence.columns.tally(offset))
    return _place(ranked.order, candidates, ranked.logits, layout, k)


@kernel
def _gather(candidates: np.ndarray, words: tuple, groups: np.ndarray, cap: np.ndarray, offset: int) -> None:
    """Fill one cap's parts of `groups` from the arrays of `Words`, whose codes are raised by `offset`."""
    firsts, begins, ends, codes = words
    first_part, end_part = cap[_FIRST_PART], cap[_END_PART]
    for user in range(len(candidates)):
        for c in range(candidates.shape[1]):
            slot = candidates[user, c]
            for part in range(first_part, end_part):
                if part == first_part:
                    code = firsts[slot]
                else:
                    at = begins[slot] + part - first_part
                    code = codes[at] if at < ends[slot] else -1
                groups[user, c, part] = offset + code if code >= 0 else -1


@kernel
def _place(
    order: np.ndarray, candidates: np.ndarray, logits: np.ndarray, layout: _Layout, k: int
) -> np.ndarray:
    """As `place`, on the arrays (users, width) of `Ranked`."""
    width, filled = order.shape[1], np.zeros(len(order), np.int64)
    placed, taken = np.empty(width, np.int64), np.empty(width, np.bool_)
    for user in range(len(order)):
        for c in range(width):
            taken[c] = candidates[user, c] < 0
        pins = _pins_among(layout.pins, candidates[user], taken)
        filled[user] = count = _fill(placed, taken, order[user], pins, layout, user, k)
        for pin in range(len(pins)):
            if pins[pin, _PLACE] >= filled[user]:
                placed[count] = pins[pin, _SLOT]
                count += 1
        for c in order[user]:
            if not taken[c] or candidates[user, c] < 0:
                placed[count] = c
                count += 1
                if filled[user] < k:
                    candidates[user, c], logits[user, c] = -1, -np.inf
        for at in range(width):
            order[user, at] = placed[at]
    return filled


@kernel
def _pins_among(pins: np.ndarray, candidates: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """The pins whose items are among one user's candidates, with columns for slots. Flags those as `taken`.

    Of two pins for one place, the second moves down.
    """
    found, count = np.empty_like(pins), 0
    for pin in range(len(pins)):
        for c in range(min(len(pins), len(candidates))):  # they were proposed first
            if candidates[c] == pins[pin, _SLOT] and not taken[c]:
                earliest = found[count - 1, _PLACE] + 1 if count else 0
                found[count, _SLOT], found[count, _PLACE], taken[c] = (
                    c,
                    max(pins[pin, _PLACE], earliest),
                    True,
                )
                count += 1
    return found[:count]


@kernel
def _fill(
    placed: np.ndarray,
    taken: np.ndarray,
    order: np.ndarray,
    pins: np.ndarray,
    layout: _Layout,
    user: int,
    k: int,
) -> int:
    """Write one user's first k columns to `placed` and flag them as `taken`. Returns how many there are."""
    shares, caps, tally = layout.shares, layout.caps, layout.tally
    matches, groups = layout.matches[user], layout.groups[user]
    counted = np.zeros(len(caps), np.int64)  # for each cap, how many pins have come within its reach
    had, dry = np.zeros(len(shares), np.int64), np.zeros(len(shares), np.bool_)
    count = pin = first = 0  # every column before `first` in `order` is taken
    while count < min(k, len(order)):
        for cap in range(len(caps)):
            if count >= caps[cap, _WITHIN]:
                _count(tally, groups, placed[count - caps[cap, _WITHIN]], caps, cap, -1)
            while counted[cap] < len(pins) and pins[counted[cap], _PLACE] < count + caps[cap, _WITHIN]:
                _count(tally, groups, pins[counted[cap], _SLOT], caps, cap, 1)
                counted[cap] += 1
        if pin < len(pins) and pins[pin, _PLACE] == count:
            chosen = pins[pin, _SLOT]
            pin += 1
        else:
            while first < len(order) and taken[order[first]]:
                first += 1
            for quota in range(len(shares)):
                dry[quota] = False
            while True:
                quota, chosen = _most_urgent(shares, had, dry, count, pins[pin:]) if len(shares) else -1, -1
                for at in range(first, len(order)):
                    c = order[at]
                    if not taken[c] and (quota < 0 or matches[quota, c]) and _fits(tally, groups, c, caps):
                        chosen = c
                        break
                if chosen >= 0 or quota < 0:
                    break
                dry[quota] = True
            if chosen < 0:
                break
            for cap in range(len(caps)):
                _count(tally, groups, chosen, caps, cap, 1)
        for quota in range(len(shares)):
            had[quota] += matches[quota, chosen]
        placed[count], taken[chosen] = chosen, True
        count += 1
    for c in range(len(taken)):
        for part in range(groups.shape[1] if taken[c] else 0):
            tally[groups[c, part]] = 0
    return count


@kernel(inline="always")
def _count(tally: np.ndarray, groups: np.ndarray, c: int, caps: np.ndarray, cap: int, change: int) -> None:
    """Add to the tallies of one cap's values of column c of `groups` (width, parts)."""
    for part in range(caps[cap, _FIRST_PART], caps[cap, _END_PART]):
        if groups[c, part] >= 0:
            tally[groups[c, part]] += change


@kernel(inline="always")
def _fits(tally: np.ndarray, groups: np.ndarray, c: int, caps: np.ndarray) -> bool:
    """Whether column c of `groups` (width, parts) would keep every cap."""
    fits = True
    for cap in range(len(caps)):
        for part in range(caps[cap, _FIRST_PART], caps[cap, _END_PART]):
            fits &= groups[c, part] < 0 or tally[groups[c, part]] < caps[cap, _AT_MOST]
    return fits


@kernel
def _most_urgent(shares: np.ndarray, had: np.ndarray, dry: np.ndarray, place: int, pins: np.ndarray) -> int:
    """The quota that must have this place, or -1 while all can still be met later.

    A quota is owed the whole part of its share of every length. Those that are `dry` have no item to give.
    """
    urgent, free, pin = -1, 0, 0
    for later in range(place, place + _LOOKAHEAD):
        if pin < len(pins) and pins[pin, _PLACE] == later:
            pin += 1
        else:
            free += 1
        owed = 0
        for quota in range(len(shares)):
            lacking = int(shares[quota] * (later + 1) + 1e-9) - had[quota]
            if lacking > 0 and not dry[quota]:
                owed += lacking
                urgent = quota if urgent < 0 else urgent
        if owed >= free:
            return urgent
    return -1
