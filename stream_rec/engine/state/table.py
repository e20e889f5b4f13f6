"""The items that one process knows, each in a numbered slot. Slots are in order of arrival."""

import numpy as np

from stream_rec.compiled import kernel

# Columns of `stats`. First come decayed counts of users, one for each half-life: the fans from TREND on,
# the sum of their squared weights from SQUARES on, and for the three shortest the critics from PASSED on.
TREND, SQUARES, PASSED = 0, 5, 10
# Then plain counts of votes and the fans' summed strength, and the times of the first vote and the last fan.
FANS, CRITICS, GAIN, BORN, NEWEST, SEEN, NEWCOMERS = range(13, 20)
# Last, the decayed fans again with newcomers at their lower weight, which SQUARES also uses.
WEIGHED, COLUMNS = 20, 25


class ItemTable:
    """A hash index from key to slot, and one array for each fact. Only the first `size` rows are in use."""

    _BLANKS = (
        ("keys", 0),
        ("names", ""),
        ("stats", 0),
        ("blocked_from", np.inf),
        ("published_at", 0),
        ("first_seen", np.inf),
        ("listed", False),
        ("model_rows", -1),
    )

    def __init__(self) -> None:
        self.size = 0
        self.keys = np.zeros(0, np.uint64)
        self.names = np.zeros(0, object)
        self.stats = np.zeros((0, COLUMNS))
        self.blocked_from = np.zeros(0)  # wall time
        self.published_at = np.zeros(0)  # wall time, or 0
        self.first_seen = np.zeros(0)  # of its catalogue entry
        self.listed = np.zeros(0, bool)  # whether it has a catalogue entry, other than a deleted one
        self.model_rows = np.zeros(0, np.int32)
        self._rebuild(np.arange(0), 64)

    @property
    def capacity(self) -> int:
        """Always above `size`, so slot -1 reads as a blank item."""
        return len(self.keys)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The slot of each key, or -1."""
        return probe(self._index, self.keys, self.size, np.ascontiguousarray(keys), False)[0]

    def add(self, keys: np.ndarray) -> np.ndarray:
        """The slot of each key. Unknown keys take the next free slots."""
        if self.size + len(keys) >= self.capacity:
            needed = self.size + len(np.unique(keys[self.find(keys) < 0]))
            if needed >= self.capacity:
                self._rebuild(np.arange(self.size), needed * 5 // 4 + 64)
        slots, self.size = probe(self._index, self.keys, self.size, np.ascontiguousarray(keys), True)
        return slots

    def keep(self, slots: np.ndarray) -> np.ndarray:
        """Forget all but these slots, given in order. Returns each old slot's new number, or -1."""
        new_slots = np.full(self.capacity, -1, np.int32)
        new_slots[slots] = np.arange(len(slots))
        self._rebuild(slots, self.capacity)
        return new_slots

    def _rebuild(self, slots: np.ndarray, capacity: int) -> None:
        for name, blank in self._BLANKS:
            old = getattr(self, name)
            new = np.full((capacity, *old.shape[1:]), blank, old.dtype)
            np.take(old, slots, axis=0, out=new[: len(slots)], mode="clip")
            setattr(self, name, new)
        self._index = np.full(2 << capacity.bit_length(), -1, np.int32)
        self.size = probe(self._index, self.keys, 0, self.keys[: len(slots)], True)[1]


@kernel
def probe(
    index: np.ndarray, keys: np.ndarray, size: int, wanted: np.ndarray, add: bool
) -> tuple[np.ndarray, int]:
    """The slot of each `wanted` key or -1, and the new `size`. `index` holds slots, and is never full.

    Linear probing. Keys are hashes already, so their low bits serve as the position.
    """
    slots = np.empty(len(wanted), np.int32)
    mask = len(index) - 1
    for i in range(len(wanted)):
        at = np.int64(wanted[i] & np.uint64(mask))
        while index[at] >= 0 and keys[index[at]] != wanted[i]:
            at = (at + 1) & mask
        if add and index[at] < 0:
            index[at], keys[size] = size, wanted[i]
            size += 1
        slots[i] = index[at]
    return slots, size
