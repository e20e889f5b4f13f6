"""One bit for each slot, with the operators that `conditions.reading` applies to bools."""

from typing import Self

import numpy as np

from stream_rec.compiled import kernel


class Flags:
    """Slot s is bit s % 8 of `bits[s // 8]`. The bytes are a multiple of 8, and no operator changes them."""

    __array_ufunc__ = None  # so that `array & flags` comes here too

    def __init__(self, bits: np.ndarray) -> None:
        self.bits = bits

    @classmethod
    def of(cls, flags: "np.ndarray | Flags") -> "Flags":
        if isinstance(flags, Flags):
            return flags
        packed = np.packbits(flags, bitorder="little")
        return cls(np.concatenate([packed, np.zeros(-len(packed) % 8, np.uint8)]))

    @classmethod
    def at(cls, slots: np.ndarray, capacity: int) -> Self:
        return cls(_set(np.zeros(bytes_for(capacity), np.uint8), slots))

    def __and__(self, other: "np.ndarray | Flags") -> "Flags":
        return Flags(self.bits & Flags.of(other).bits)

    def __or__(self, other: "np.ndarray | Flags") -> "Flags":
        return Flags(self.bits | Flags.of(other).bits)

    __rand__, __ror__ = __and__, __or__

    def __xor__(self, flip: bool) -> "Flags":
        return Flags(~self.bits) if flip else self

    def count(self) -> int:
        return int(np.bitwise_count(self.bits.view(np.uint64)).sum())

    def slots(self) -> np.ndarray:
        used = np.flatnonzero(self.bits != 0)
        byte, bit = np.unpackbits(self.bits[used, None], axis=1, bitorder="little").nonzero()
        return (used[byte] * 8 + bit).astype(np.int32)

    def first(self, order: np.ndarray, most: int) -> np.ndarray:
        """The first so many of the slots in `order` whose bits are set."""
        return _first(self.bits, order, most)


def bytes_for(capacity: int) -> int:
    return (capacity + 63) // 64 * 8


@kernel
def _set(bits: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Set the bits of these slots, and return `bits`."""
    for slot in slots:
        bits[slot >> 3] |= 1 << (slot & 7)
    return bits


@kernel
def _first(bits: np.ndarray, order: np.ndarray, most: int) -> np.ndarray:
    """As `Flags.first`."""
    found, count = np.empty(most, np.int32), 0
    for slot in order:
        if bits[slot >> 3] >> (slot & 7) & 1:
            found[count] = slot
            count += 1
            if count == most:
                break
    return found[:count]
