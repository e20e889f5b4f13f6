"""The stored profiles, read shard by shard for a fit."""

from collections.abc import Iterator

import numpy as np

from stream_rec.settings import Settings
from stream_rec.signals.batches import span
from stream_rec.signals.pages import joined
from stream_rec.signals.records import HEADER, Profiles
from stream_rec.store import Store


class StoredProfiles:
    """The users who have events, as `PagedProfiles`.

    A reading ends with the user who takes it to its limit. Shards and scans follow hashes of the ids, so
    what is read until then is a random sample of users.
    """

    def __init__(self, settings: Settings, store: Store) -> None:
        self._limits, self._store = settings.limits, store
        self.events = 0  # in the latest reading, so far

    def pages(self) -> Iterator[Profiles]:
        return (page for _, page in self._read(self._limits.max_training_events))

    def sample(self) -> Profiles:
        return joined(page for _, page in self.named_sample())

    def named_sample(self) -> Iterator[tuple[list[str], Profiles]]:
        """The sample in pages, each with its users' stored ids."""
        return self._read(min(self._limits.max_sample_events, self._limits.max_training_events))

    def _read(self, limit: int) -> Iterator[tuple[list[str], Profiles]]:
        self.events = 0
        for shard in range(len(self._store.shards)):
            for packed in self._store.shards.scan(shard):
                users = [user for user, profile in packed.items() if len(profile) > HEADER.itemsize]
                page = Profiles.unpack([packed[user] for user in users])
                page = span(page, 0, min(int(np.searchsorted(page.starts, limit - self.events)), len(page)))
                self.events += len(page.records)
                yield users[: len(page)], page
                if self.events >= limit:
                    return
