"""The events by which users take items, such as purchases, grouped into visits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.settings.events import BUILT_IN_KINDS, kind_of
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable, weight_of, weights_of

VISIT_GAP = 1800  # seconds. A longer pause ends a visit or an order
PURCHASE = BUILT_IN_KINDS["purchase"]
SHOP_SHARE = 0.001  # of the positive events: with as many purchases, the rest are taken to lead up to them


class Takings(NamedTuple):
    """User u has those from `starts[u]` up to `starts[u + 1]`, in time order. No visit has an item twice."""

    items: np.ndarray  # keys
    seconds: np.ndarray  # int64
    visits: np.ndarray  # numbered from 0, through all users
    positions: np.ndarray  # in the profiles' records
    starts: np.ndarray

    @classmethod
    def of(cls, profiles: Profiles, signals: SignalTable, kinds: np.ndarray) -> "Takings":
        """The positive events of these `kinds`, which are uint16 codes."""
        return cls(*_gather(profiles.records, profiles.starts, signals.weights, kinds))

    def users_at(self, places: np.ndarray) -> np.ndarray:
        """The user of each of these takings."""
        return np.searchsorted(self.starts, places, side="right") - 1

    @property
    def visit_starts(self) -> np.ndarray:
        """Where each visit begins, and then where the last one ends."""
        return np.append(np.flatnonzero(np.diff(self.visits, prepend=np.int32(-1))), len(self.visits))


def kinds_named(events: Sequence[str]) -> np.ndarray:
    return np.array([kind_of(name) for name in events], np.uint16)


def are_purchases(kinds: np.ndarray) -> bool:
    return kinds.tolist() == [PURCHASE]


def taking_kinds(history: Profiles, signals: SignalTable, events: Sequence[str]) -> tuple[np.ndarray, float]:
    """The kinds of event that take an item, and their share of the history's positive events.

    They are the named `events`. With none named they are purchases in a shop, and elsewhere all kinds.
    """
    positive = history.records["kind"][weights_of(history.records, signals.weights) > 0]
    if events:
        kinds = kinds_named(events)
    elif np.count_nonzero(positive == PURCHASE) > SHOP_SHARE * len(positive):
        kinds = np.array([PURCHASE], np.uint16)
    else:
        kinds = np.flatnonzero(signals.weights > 0).astype(np.uint16)
    return kinds, float(np.isin(positive, kinds).mean()) if len(positive) else 1.0


@kernel
def _gather(
    records: np.ndarray, record_starts: np.ndarray, weights: np.ndarray, kinds: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The fields of `Takings`, from the arrays of `Profiles`."""
    items, seconds = np.empty(len(records), np.uint64), np.empty(len(records), np.int64)
    visits, positions = np.empty(len(records), np.int32), np.empty(len(records), np.int32)
    starts, longest = np.zeros(len(record_starts), np.int64), 1
    for user in range(len(starts) - 1):
        longest = max(longest, record_starts[user + 1] - record_starts[user])
    # A hash table of places in `items`. An entry from before the present visit counts as empty.
    places = np.full(hash_size(longest), -1, np.int64)
    end, visit, visit_start = 0, -1, 0
    for user in range(len(starts) - 1):
        previous = np.int64(-VISIT_GAP - 1)
        for position in range(record_starts[user], record_starts[user + 1]):
            record, wanted = records[position], False
            for kind in kinds:
                wanted |= record["kind"] == kind
            if not wanted or weight_of(record, weights) <= 0:
                continue
            if record["second"] - previous > VISIT_GAP:
                visit, visit_start = visit + 1, end
            previous = np.int64(record["second"])
            cell = hash_cell(places, items, record["item"], visit_start)
            if places[cell] < visit_start:
                places[cell] = end
                items[end], seconds[end], visits[end], positions[end] = (
                    record["item"],
                    previous,
                    visit,
                    position,
                )
                end += 1
        starts[user + 1] = end
    return items[:end], seconds[:end], visits[:end], positions[:end], starts


@kernel(inline="always")
def hash_size(entries: int) -> int:
    """A power of two that leaves a table at least half empty."""
    size = 16
    while size < 2 * entries:
        size *= 2
    return size


@kernel(inline="always")
def hash_cell(places: np.ndarray, keys: np.ndarray, key: np.uint64, first: int) -> int:
    """The cell of `places` that points to `key` in `keys`, or else an empty one, which is below `first`."""
    cell = np.int64(key & np.uint64(len(places) - 1))
    while places[cell] >= first and keys[places[cell]] != key:
        cell = (cell + 1) & (len(places) - 1)
    return int(cell)
