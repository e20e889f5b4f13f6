"""The catalogue entries that a process holds, by key and by tag."""

import math
from collections.abc import Sequence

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
        self._tagged: dict[str, set[int]] = {}

    def put(self, key: int, item: Item) -> None:
        self._remove(key)
        self.entries[key] = item
        if item.blocked_from < math.inf:
            self.blocked[item.item_id] = item.blocked_from
        for tag in item.tags:
            self._tagged.setdefault(tag, set()).add(key)

    def purge(self, key: int) -> None:
        self._remove(key)
        self.purges += 1

    def tagged(self, tags: Sequence[str], every: bool, among: set[int] | None = None) -> set[int]:
        """The keys of the items with any of these tags, or with `every` one. `among` narrows the search."""
        groups = [self._tagged.get(tag, set()) for tag in tags]
        if among is not None:
            groups = [among & group for group in groups]
        return set.intersection(*groups) if every else set.union(*groups)

    def _remove(self, key: int) -> None:
        if old := self.entries.pop(key, None):
            self.blocked.pop(old.item_id, None)
            for tag in set(old.tags):
                self._tagged[tag].discard(key)
                if not self._tagged[tag]:
                    del self._tagged[tag]
