"""Item co-occurrence: for each item, a bounded row of the items that users took just before or after it.

Counts are integers, so the order in which users are folded does not matter and a retraction is exact,
until a row overflows and drops its weakest quarter.
"""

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
            done, self.end = _fold(
                slots,
                ops,
                done,
                self.rows,
                self.neighbours,
                self.counts,
                self.end,
                self._repack_at,
                self.width,
            )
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
        self.end = _repack(order, new_slots, rows, self.neighbours, self.counts, self.width)
        self._repack_at = min(self.end + max(self.end // 4, 1 << 18), len(self.neighbours))


@kernel
def _prune(row: np.ndarray, neighbours: np.ndarray, counts: np.ndarray, keep: int) -> None:
    """Keep the `keep` strongest entries, and among equals the newest."""
    first, length = row[BEGIN], row[LENGTH]
    strength = np.empty(length, np.int32)
    low, high = 0, 0
    for j in range(length):
        strength[j] = counts[first + j, AFTER] + counts[first + j, BEFORE] + 8 * counts[first + j, USERS]
        high = max(high, strength[j])
    while low < high:
        middle = (low + high) // 2
        above = 0
        for j in range(length):
            above += strength[j] > middle
        low, high = (middle + 1, high) if above > keep else (low, middle)
    surplus = -keep
    for j in range(length):
        surplus += strength[j] >= low
    to = first
    for j in range(length):
        if strength[j] == low and surplus > 0:
            surplus -= 1
        elif strength[j] >= low:
            _move(neighbours, counts, first + j, to)
            to += 1
    row[LENGTH] = to - first


@kernel(inline="always")
def _move(neighbours: np.ndarray, counts: np.ndarray, source: int, to: int) -> None:
    neighbours[to] = neighbours[source]
    for column in range(3):
        counts[to, column] = counts[source, column]


@kernel
def _fold(
    slots: np.ndarray,
    ops: np.ndarray,
    begin: int,
    rows: np.ndarray,
    neighbours: np.ndarray,
    counts: np.ndarray,
    end: int,
    limit: int,
    width: int,
) -> tuple[int, int]:
    """Stops early if the pool could pass `limit`. Returns the next link and the pool's end."""
    for link in range(begin, len(slots)):
        if ops[link] != ADD and ops[link] != RETRACT:
            continue
        if end + 2 * WINDOW * width > limit:
            return link, end
        sign = 1 if ops[link] == ADD else -1
        for distance in range(1, min(WINDOW, link) + 1):
            earlier, later = slots[link - distance], slots[link]
            for side in range(2 if earlier != later and min(earlier, later) >= 0 else 0):
                owner, other = (earlier, later) if side == AFTER else (later, earlier)
                first = rows[owner, BEGIN]
                # No early exit: this way the search compiles to vector instructions.
                found = np.int32(0)
                for j in range(rows[owner, LENGTH]):
                    found = np.int32(
                        found | (np.int32(j + 1) if neighbours[np.uint64(first + j)] == other else 0)
                    )
                at = first + found - 1
                if found == 0:
                    if sign < 0:
                        continue
                    if rows[owner, LENGTH] >= width:
                        _prune(rows[owner], neighbours, counts, width * 3 // 4)
                    elif rows[owner, LENGTH] == rows[owner, ROOM]:
                        for j in range(rows[owner, LENGTH]):
                            _move(neighbours, counts, first + j, end + j)
                        rows[owner, BEGIN] = end
                        rows[owner, ROOM] = min(width, rows[owner, ROOM] * 3 // 2 + 8)
                        end += rows[owner, ROOM]
                    at = rows[owner, BEGIN] + rows[owner, LENGTH]
                    rows[owner, LENGTH] += 1
                    neighbours[at] = other
                    counts[at, AFTER] = counts[at, BEFORE] = counts[at, USERS] = 0
                counts[at, side] = max(0, counts[at, side] + sign * CLOSENESS[distance - 1])
                counts[at, USERS] += sign
                if counts[at, USERS] == 0:
                    rows[owner, LENGTH] -= 1
                    _move(neighbours, counts, first + rows[owner, LENGTH], at)
            if ops[link - distance] == START:
                break
    return len(slots), end


@kernel
def _repack(
    order: np.ndarray,
    new_slots: np.ndarray,
    rows: np.ndarray,
    neighbours: np.ndarray,
    counts: np.ndarray,
    width: int,
) -> int:
    """Slide the rows, taken in pool order, to the front. Returns the pool's end."""
    end = 0
    for slot in order:
        row = rows[slot]
        if row[LENGTH] > width:
            _prune(row, neighbours, counts, width)
        to = end
        for at in range(row[BEGIN], row[BEGIN] + row[LENGTH]):
            neighbours[at] = new_slots[neighbours[at]]
            if neighbours[at] >= 0:
                _move(neighbours, counts, at, to)
                to += 1
        row[BEGIN], row[LENGTH], row[ROOM] = end, to - end, min(row[ROOM], width)
        end += row[ROOM]
    return end
