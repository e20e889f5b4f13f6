"""A log as the profiles that ingest would make of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_rec.events import EventBatch
from stream_rec.ids import item_key
from stream_rec.settings import Settings
from stream_rec.signals.encode import to_records
from stream_rec.signals.merge import merge
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable


@dataclass(frozen=True)
class History:
    """Profiles, numbered by each user's first event, and the id of every item key."""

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

    @cached_property
    def owners(self) -> np.ndarray:
        """The user of each record."""
        return np.repeat(np.arange(len(self.profiles)), np.diff(self.profiles.starts))
