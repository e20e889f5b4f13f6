"""The catalogue entries that a process holds, by key."""

import math
from collections import Counter

from stream_rec.schema.items import Item


class Catalogue:
    """A copy of the stored catalogue, and so bounded by it.

    A deleted item keeps an empty entry there, so that later events or a refit cannot bring it back, until
    the entry is purged to make room.
    """

    def __init__(self) -> None:
        self.entries: dict[int, Item] = {}
        self.blocked: dict[str, float] = {}  # each entry's `blocked_from` by its id, unless that is never
        self.purges = 0  # how many entries have been purged
        self.attribute_names: Counter[str] = Counter()  # how many entries have each

    def put(self, key: int, item: Item) -> None:
        self._remove(key)
        self.entries[key] = item
        if item.blocked_from < math.inf:
            self.blocked[item.item_id] = item.blocked_from
        for name in item.attributes:
            self.attribute_names[name] += 1

    def purge(self, key: int) -> None:
        self._remove(key)
        self.purges += 1

    def entry(self, key: int) -> Item | None:
        """None for a deleted item too."""
        entry = self.entries.get(key)
        return None if entry is None or entry.deleted else entry

    def _remove(self, key: int) -> None:
        if old := self.entries.pop(key, None):
            self.blocked.pop(old.item_id, None)
            for name in old.attributes:
                self.attribute_names[name] -= 1
                if not self.attribute_names[name]:
                    del self.attribute_names[name]
