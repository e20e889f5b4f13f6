"""Item co-occurrence: for each item, a bounded row of the items that users took just before or after it.

Counts are integers, so the order in which users are folded does not matter and a retraction is exact,
until a row overflows and drops its weakest quarter.
"""

from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.signals.deltas import ADD, RETRACT, START, WINDOW

# Columns of `counts`: closeness when the neighbour came after, closeness when it came before, and users.
AFTER, BEFORE, USERS = 0, 1, 2
# Columns of `rows`: where a row starts in the pool, its entries, and the room it has.
BEGIN, LENGTH, ROOM = 0, 1, 2

UNIT = 64
CLOSENESS = np.rint(UNIT * np.arange(1.0, WINDOW + 1) ** -1.5).astype(np.int32)
MAX_WIDTH = 512
POOL_ENTRIES = 28_000_000  # of 16 bytes


class _Pool(NamedTuple):
    """The arrays of `PairRows`, for the kernels that change them."""

    rows: np.ndarray  # (slots, 3)
    neighbours: np.ndarray  # (entries,) slots
    counts: np.ndarray  # (entries, 3)
    width: int  # the most entries that a row may have


class _Chain(NamedTuple):
    slots: np.ndarray
    ops: np.ndarray


class PairRows:
    """Rows of different sizes in one pool. When the pool fills up, every row is narrowed."""

    def __init__(self, pool_entries: int = POOL_ENTRIES) -> None:
        # Untouched pages take no memory, so reserving the whole pool costs nothing and it never moves.
        self.neighbours = np.empty(pool_entries, np.int32)
        self.counts = np.empty((pool_entries, 3), np.int32)
        self.rows = np.zeros((0, 3), np.int32)
        self.width = MAX_WIDTH
        self.end = 0
        self._repack_at = min(1 << 18, pool_entries)

    def reserve(self, slots: int) -> None:
        if slots > len(self.rows):
            self.rows = np.concatenate([self.rows, np.zeros((slots - len(self.rows), 3), np.int32)])

    def fold(self, slots: np.ndarray, ops: np.ndarray) -> None:
        """Apply a chain of deltas, given as each link's item slot (-1 if evicted) and operation."""
        done = 0
        while True:
            done, self.end = _fold(self._pool(), _Chain(slots, ops), done, self.end, self._repack_at)
            if done == len(slots):
                return
            self.renumber(np.arange(len(self.rows), dtype=np.int32))

    def renumber(self, new_slots: np.ndarray) -> None:
        """Move slot i to `new_slots[i]`, forget those mapped to -1, and close the gaps in the pool."""
        kept = np.flatnonzero(new_slots >= 0)
        rows = np.zeros_like(self.rows)
        rows[new_slots[kept]] = self.rows[kept]
        self.rows = rows
        while np.minimum(rows[:, ROOM], self.width).sum() > 0.8 * len(self.neighbours):
            self.width = self.width * 3 // 4
        order = np.argsort(rows[:, BEGIN])
        self.end = _repack(self._pool(), order, new_slots)
        self._repack_at = min(self.end + max(self.end // 4, 1 << 18), len(self.neighbours))

    def _pool(self) -> _Pool:
        return _Pool(self.rows, self.neighbours, self.counts, self.width)


@kernel
def _fold(pool: _Pool, chain: _Chain, first_link: int, end: int, limit: int) -> tuple[int, int]:
    """Apply the chain from `first_link` on, to a pool that is used up to `end`.

    Stops early if the pool could pass `limit`. Returns the next link and the pool's new end.
    """
    rows, neighbours, counts, width = pool
    slots, ops = chain
    for link in range(first_link, len(slots)):
        if ops[link] != ADD and ops[link] != RETRACT:
            continue
        if end + 2 * WINDOW * width > limit:
            return link, end
        sign = 1 if ops[link] == ADD else -1
        for distance in range(1, min(WINDOW, link) + 1):
            earlier, later = slots[link - distance], slots[link]
            if earlier != later and min(earlier, later) >= 0:
                for side, owner, other in ((AFTER, earlier, later), (BEFORE, later, earlier)):
                    at = _find(neighbours, rows[owner, BEGIN], rows[owner, LENGTH], other)
                    if at < 0:
                        if sign < 0:
                            continue
                        if rows[owner, LENGTH] >= min(rows[owner, ROOM], width):
                            end = _make_room(pool, owner, end)
                        at = rows[owner, BEGIN] + rows[owner, LENGTH]
                        rows[owner, LENGTH] += 1
                        neighbours[at] = other
                        counts[at, AFTER] = counts[at, BEFORE] = counts[at, USERS] = 0
                    counts[at, side] = max(0, counts[at, side] + sign * CLOSENESS[distance - 1])
                    counts[at, USERS] += sign
                    if counts[at, USERS] == 0:
                        rows[owner, LENGTH] -= 1
                        _move(neighbours, counts, rows[owner, BEGIN] + rows[owner, LENGTH], at)
            if ops[link - distance] == START:
                break
    return len(slots), end


@kernel(inline="always")
def _find(neighbours: np.ndarray, begin: int, length: int, slot: int) -> int:
    """The entry for `slot` among the `length` from `begin` on, or -1."""
    # No early exit: this way the search compiles to vector instructions.
    found = np.int32(0)
    for j in range(length):
        found = np.int32(found | (np.int32(j + 1) if neighbours[np.uint64(begin + j)] == slot else 0))
    return begin + int(found) - 1 if found else -1


@kernel
def _make_room(pool: _Pool, slot: int, end: int) -> int:
    """Free an entry in a full row: prune it, or move it to more room at the pool's `end`. Returns the end."""
    rows, neighbours, counts, width = pool
    if rows[slot, LENGTH] >= width:
        _prune(pool, slot, width * 3 // 4)
        return end
    for j in range(rows[slot, LENGTH]):
        _move(neighbours, counts, rows[slot, BEGIN] + j, end + j)
    rows[slot, BEGIN], rows[slot, ROOM] = end, min(width, rows[slot, ROOM] * 3 // 2 + 8)
    return end + rows[slot, ROOM]


@kernel
def _prune(pool: _Pool, slot: int, keep: int) -> None:
    """Keep the `keep` strongest entries of this slot's row, and among equals the newest."""
    rows, neighbours, counts, _ = pool
    begin, length = rows[slot, BEGIN], rows[slot, LENGTH]
    strength = np.empty(length, np.int32)
    low, high = 0, 0
    for j in range(length):
        strength[j] = counts[begin + j, AFTER] + counts[begin + j, BEFORE] + 8 * counts[begin + j, USERS]
        high = max(high, strength[j])
    while low < high:  # a binary search for the weakest strength that stays
        middle = (low + high) // 2
        above = 0
        for j in range(length):
            above += strength[j] > middle
        low, high = (middle + 1, high) if above > keep else (low, middle)
    surplus = -keep
    for j in range(length):
        surplus += strength[j] >= low
    to = begin
    for j in range(length):
        if strength[j] == low and surplus > 0:
            surplus -= 1
        elif strength[j] >= low:
            _move(neighbours, counts, begin + j, to)
            to += 1
    rows[slot, LENGTH] = to - begin


@kernel(inline="always")
def _move(neighbours: np.ndarray, counts: np.ndarray, entry: int, to: int) -> None:
    """Copy one entry of the pool over another."""
    neighbours[to] = neighbours[entry]
    for column in (AFTER, BEFORE, USERS):
        counts[to, column] = counts[entry, column]


@kernel
def _repack(pool: _Pool, order: np.ndarray, new_slots: np.ndarray) -> int:
    """Slide the rows to the front, and renumber their neighbours by `new_slots`. Returns the pool's end.

    `order` (slots,) lists the rows as they lie in the pool.
    """
    rows, neighbours, counts, width = pool
    end = 0
    for slot in order:
        row = rows[slot]
        if row[LENGTH] > width:
            _prune(pool, slot, width)
        to = end
        for at in range(row[BEGIN], row[BEGIN] + row[LENGTH]):
            neighbours[at] = new_slots[neighbours[at]]
            if neighbours[at] >= 0:
                _move(neighbours, counts, at, to)
                to += 1
        row[BEGIN], row[LENGTH], row[ROOM] = end, to - end, min(row[ROOM], width)
        end += row[ROOM]
    return end
