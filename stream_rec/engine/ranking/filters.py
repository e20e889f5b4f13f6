"""Filters strike: what each user of a batch may not be given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_rec.compiled import bare, kernel
from stream_rec.engine.context import Context, OwnItems
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.visibility import Visibility
from stream_rec.ids import item_keys


class Filter(NamedTuple):
    """It strikes while candidates are proposed, so that a narrow one still leaves each scorer its share."""

    visibility: Visibility
    barred: OwnItems  # a slot of -1 is passed over
    bits: np.ndarray  # of `Masks`
    rows: np.ndarray  # (users, n) int32: the masks that an item must be in

    @classmethod
    def of(cls, evidence: Evidence, barred: OwnItems, now: float, rows: np.ndarray | None = None) -> "Filter":
        rows = np.empty((len(barred.starts) - 1, 0), np.int32) if rows is None else rows
        return cls(Visibility.of(evidence.table, now), barred, evidence.masks.bits, rows)

    def bare(self) -> "Filter":
        """As `compiled.bare`, at every depth."""
        return bare((bare(self.visibility), bare(self.barred), self.bits, self.rows))

    def within(self, rows: np.ndarray) -> "Filter":
        """With more masks, of (users, n)."""
        return Filter(self.visibility, self.barred, self.bits, np.concatenate([rows, self.rows], axis=1))


def barred_items(context: Context) -> OwnItems:
    """What the users have consumed, skipped or disliked."""
    return OwnItems(_flagged(context.own.slots, context.barred), context.own.starts)


@kernel
def _flagged(slots: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """The `slots` (n,), with -1 for each whose flag is false."""
    return np.where(flags, slots, np.int32(-1))


def joined(first: OwnItems, second: OwnItems) -> OwnItems:
    """Each user's items of both."""
    return OwnItems(_joined_slots(first, second), first.starts + second.starts)


@kernel
def _joined_slots(first: OwnItems, second: OwnItems) -> np.ndarray:
    """The `slots` of `joined`."""
    slots, end = np.empty(len(first.slots) + len(second.slots), np.int32), 0
    for user in range(len(first.starts) - 1):
        for own in (first, second):
            for at in range(own.starts[user], own.starts[user + 1]):
                slots[end] = own.slots[at]
                end += 1
    return slots


def keys_of(item_ids: Sequence[str]) -> np.ndarray:
    return np.fromiter(item_keys(item_ids), np.uint64, len(item_ids))
