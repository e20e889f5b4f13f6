"""Whether an item may be shown to anyone. Fresh lists, cached lists and reranks all ask here."""

from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.state.catalogue import Catalogue
from stream_rec.engine.state.table import SEEN, ItemTable
from stream_rec.schema.shown import is_shown

ANY_TIME = -np.inf  # for a replay: what is hidden, expired or unpublished today was there to be chosen then


class Visibility(NamedTuple):
    """What `may_show` reads. The arrays are the table's own, so this is good until the table changes."""

    now: float  # wall time, or ANY_TIME
    published_at: np.ndarray
    blocked_from: np.ndarray
    listed: np.ndarray
    stats: np.ndarray

    @classmethod
    def of(cls, table: ItemTable, now: float) -> "Visibility":
        return cls(float(now), table.published_at, table.blocked_from, table.listed, table.stats)


@kernel(inline="always")
def may_show(visibility: Visibility, slot: int) -> bool:
    """Whether the item in this slot, which is not -1, may be shown.

    A slot outlives its item's catalogue entry and its events. With neither left, it must count for as little
    as in a process that started later and never gave the item a slot.
    """
    exists = visibility.listed[slot] or visibility.stats[slot, SEEN] > 0
    now = visibility.now
    return exists and now < visibility.blocked_from[slot] and not 0 <= now < visibility.published_at[slot]


def showable(table: ItemTable, catalogue: Catalogue, keys: np.ndarray, now: float) -> np.ndarray:
    """A flag for each item key. An item that has no slot is judged by its catalogue entry alone."""
    slots = table.find(keys)
    flags = _may_show_each(Visibility.of(table, now), slots)
    for at in np.flatnonzero(slots < 0).tolist():
        entry = catalogue.entries.get(int(keys[at]))
        flags[at] = entry is not None and is_shown(entry, now)
    return flags


@kernel
def _may_show_each(visibility: Visibility, slots: np.ndarray) -> np.ndarray:
    """A flag for each of `slots` (n,); false for -1."""
    flags = np.zeros(len(slots), np.bool_)
    for at in range(len(slots)):
        if slots[at] >= 0:
            flags[at] = may_show(visibility, slots[at])
    return flags
