"""Every stored profile at once, for training."""

from collections.abc import Iterator

import numpy as np

from stream_rec.schema.accounts import Account
from stream_rec.settings import Settings
from stream_rec.signals.records import HEADER, RECORD, Profiles
from stream_rec.store import Store


def load_history(settings: Settings, store: Store) -> tuple[Profiles, list[str]]:
    """The profiles and their users' stored ids, without merged ids, whose users have their events.

    Past `limits.max_training_events` the rest is left out too. Shards and scans follow hashes of
    the ids, so what is loaded is a random sample of users.
    """
    users: list[str] = []
    headers, records, lengths = bytearray(), bytearray(), [0]
    for user, packed in _scan(store):
        users.append(user.decode())
        headers += packed[: HEADER.itemsize]
        records += memoryview(packed)[HEADER.itemsize :]
        lengths.append(len(records) // RECORD.itemsize)
        if lengths[-1] >= settings.limits.max_training_events:
            break
    return Profiles(np.frombuffer(headers, HEADER), np.frombuffer(records, RECORD), np.array(lengths)), users


def _scan(store: Store) -> Iterator[tuple[bytes, bytes]]:
    for shard in range(len(store.shards)):
        pages = store.shards.scan_accounts(shard)
        skip = {user for page in pages for user, packed in page.items() if Account.unpack(packed).merged_into}
        for page in store.shards.scan(shard):
            yield from ((user, packed) for user, packed in page.items() if user not in skip)
            skip.update(page)
