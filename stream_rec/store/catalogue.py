"""The catalogue: packed items by id, and the times from which some may not be shown."""

import math
import secrets
from collections.abc import Iterator, Mapping, Sequence

import msgpack

from stream_rec.store.connection import Connection
from stream_rec.store.keys import CatalogueKeys
from stream_rec.store.ledger import Commit, View, interleave, revisions_of

_JOURNAL_ENTRIES = 1000
_HIDDEN = -1  # in `blocked`: before every deletion and expiry, and so never purged with them


class StoredCatalogue:
    def __init__(self, connection: Connection, keys: CatalogueKeys) -> None:
        self._connection = connection
        self.keys = keys

    def view(self, partition_ids: Sequence[str] = ()) -> View:
        return View.of(
            self.keys, partition_ids, self._connection.call(*View.request(self.keys, partition_ids))
        )

    def read(self, item_ids: Sequence[str]) -> list[bytes | None]:
        return self._connection.call("HMGET", self.keys.entries, *item_ids) if item_ids else []

    def scan(self) -> Iterator[dict[bytes, bytes]]:
        return self._connection.scan_hash(self.keys.entries)

    def size(self) -> int:
        return self._connection.call("HLEN", self.keys.entries)

    def blocks(self) -> str:
        """A value that changes whenever an item is hidden, shown, deleted or given another expiry."""
        return (self._connection.call("GET", self.keys.blocks) or b"").decode()

    def longest_gone(self, limit: int, now: float) -> list[str]:
        """The items that were deleted or expired the longest ago."""
        gone = self._connection.call(
            "ZRANGEBYSCORE", self.keys.blocked, f"({_HIDDEN}", now, "LIMIT", 0, limit
        )
        return [item_id.decode() for item_id in gone]

    def stage(
        self, view: View, items: Mapping[str, bytes], blocks: Mapping[str, float], purged: list[str]
    ) -> Commit:
        """A commit that stores `items` and drops `purged`.

        `blocks` has each item whose visibility changed: the time it goes, 0 if hidden, or infinity.
        """
        commit = Commit(view, exclusive=True)
        if not items:
            return commit
        commit.replace(list(items), revisions_of([None] * len(items)), list(items.values()))
        commit.write("HDEL", self.keys.entries, purged)
        going = {item_id: str(when or _HIDDEN) for item_id, when in blocks.items() if when < math.inf}
        commit.write("ZADD", self.keys.blocked, interleave(list(going.values()), list(going)))
        commit.write("ZREM", self.keys.blocked, [*purged, *(blocks.keys() - going.keys())])
        token = secrets.token_hex(4) if blocks else None
        if token:
            commit.write("SET", self.keys.blocks, (token,))
        commit.write("XTRIM", self.keys.journal, ("MAXLEN", str(_JOURNAL_ENTRIES)))
        commit.journal_entry = msgpack.packb([[*items, *purged], token])
        return commit

    @staticmethod
    def read_change(entry: bytes) -> tuple[list[str], str | None]:
        """A journal entry: the ids that changed, and the new `blocks` value if there is one."""
        item_ids, blocks = msgpack.unpackb(entry)
        return item_ids, blocks
