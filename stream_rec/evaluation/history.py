"""A log as the profiles that ingest would make of it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.ids import item_key
from stream_rec.schema.events import EventBatch
from stream_rec.settings import Settings
from stream_rec.signals.batches import only
from stream_rec.signals.encode import to_records
from stream_rec.signals.merge import merge
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable, weight_of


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
        merged = merge(Profiles.empty(len(numbers)), owners, to_records(batch), table, 0)
        return cls(merged.profiles, {item_key(item): item for item in set(batch.items)}, table)

    def __len__(self) -> int:
        return len(self.profiles.records)

    @cached_property
    def keys(self) -> np.ndarray:
        """The distinct item keys, ascending."""
        return np.unique(self.profiles.records["item"])

    @cached_property
    def users(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.profiles)), np.diff(self.profiles.starts))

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
        return _weights(self.profiles.records, self.table.weights)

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
                return replace(self, profiles=only(self.profiles, kept))
            pairs = pairs[kept[pairs]]


@kernel
def _weights(records: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.array([weight_of(record, weights) for record in records], np.float32)
