"""A log as the profiles that ingest would make of it."""

import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stream_rec.engine.feeds.orders.takings import VISIT_GAP
from stream_rec.ids import item_key
from stream_rec.schema.events import EventBatch
from stream_rec.settings import Settings
from stream_rec.signals.encode import to_records
from stream_rec.signals.merge import merge
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable, weights_of


@dataclass(frozen=True)
class History:
    """Profiles, numbered by each user's first event, and the id of every item key.

    The properties have one entry for each of `profiles.records`.
    """

    profiles: Profiles
    names: dict[int, str]
    table: SignalTable

    @classmethod
    def of(cls, batch: EventBatch, settings: Settings) -> "History":
        """Duplicates are dropped, bots flagged and long profiles trimmed, as they are live."""
        numbers = {user: number for number, user in enumerate(dict.fromkeys(batch.users))}
        owners = np.fromiter(map(numbers.__getitem__, batch.users), np.int64, len(batch))
        table = SignalTable.of(settings.signals)
        merged = merge(Profiles.empty(len(numbers)), owners, to_records(batch, time.time()), table)
        return cls(merged.profiles.in_force(), {item_key(item): item for item in set(batch.items)}, table)

    def __len__(self) -> int:
        return len(self.profiles.records)

    @cached_property
    def keys(self) -> np.ndarray:
        """The distinct item keys, ascending."""
        return np.unique(self.profiles.records["item"])

    @cached_property
    def users(self) -> np.ndarray:
        return self.profiles.owners

    @cached_property
    def items(self) -> np.ndarray:
        """Positions in `keys`."""
        return np.searchsorted(self.keys, self.profiles.records["item"])

    @cached_property
    def pairs(self) -> np.ndarray:
        """A number that is the same for all events of one user on one item."""
        return self.users * len(self.keys) + self.items

    @cached_property
    def weights(self) -> np.ndarray:
        return weights_of(self.profiles.records, self.table.weights)

    @cached_property
    def arrivals(self) -> np.ndarray:
        """The position of the record that began the visit: the first since the user's last pause."""
        seconds = self.profiles.records["second"].astype(np.int64)
        first = (np.diff(seconds, prepend=0) > VISIT_GAP) | (np.diff(self.users, prepend=-1) != 0)
        return np.maximum.accumulate(np.where(first, np.arange(len(first)), 0))

    def firsts(self, among: np.ndarray) -> np.ndarray:
        """Ascending positions of each user's first record on each item, of those flagged in `among`."""
        positions = np.flatnonzero(among)
        return np.sort(positions[np.unique(self.pairs[positions], return_index=True)[1]])

    def filtered(self, min_user_items: int, min_item_users: int) -> "History":
        """Drop users and items with too few interactions, until all that are left have enough."""
        if max(min_user_items, min_item_users) <= 1:
            return self
        pairs = self.firsts(self.weights != 0)
        while True:
            active = np.bincount(self.users[pairs], minlength=len(self.profiles)) >= min_user_items
            popular = np.bincount(self.items[pairs], minlength=len(self.keys)) >= min_item_users
            kept = active[self.users] & popular[self.items]
            if kept[pairs].all():
                return replace(self, profiles=self.profiles.only(kept))
            pairs = pairs[kept[pairs]]
