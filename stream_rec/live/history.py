"""Every stored profile at once, for training."""

from collections.abc import Iterator

import numpy as np

from stream_rec.settings import Settings
from stream_rec.signals.batches import span
from stream_rec.signals.records import HEADER, RECORD, Profiles
from stream_rec.store import Store


def load_history(settings: Settings, store: Store) -> tuple[Profiles, list[str]]:
    """The profiles and their users' stored ids, for the users who have events.

    Past `limits.max_training_events` the rest is left out too. Shards and scans follow hashes of
    the ids, so what is loaded is a random sample of users.
    """
    users: list[str] = []
    headers, records, starts = bytearray(), bytearray(), [np.zeros(1, np.int64)]
    room = settings.limits.max_training_events
    for names, page in _pages(store):
        taken = min(int(np.searchsorted(page.starts, room)), len(page))
        page = span(page, 0, taken)
        users += names[:taken]
        headers += page.headers.tobytes()
        records += page.records.tobytes()
        starts.append(page.starts[1:] + settings.limits.max_training_events - room)
        if (room := room - len(page.records)) <= 0:
            break
    return Profiles(
        np.frombuffer(headers, HEADER), np.frombuffer(records, RECORD), np.concatenate(starts)
    ), users


def _pages(store: Store) -> Iterator[tuple[list[str], Profiles]]:
    for shard in range(len(store.shards)):
        for page in store.shards.scan(shard):
            users = [user for user, packed in page.items() if len(packed) > HEADER.itemsize]
            yield users, Profiles.unpack([page[user] for user in users])
