"""The catalogue entries that a process holds, by key and by tag."""

import math
from collections.abc import Sequence

from stream_rec.schema.items import Item


class Catalogue:
    """A deleted item keeps an empty entry, so that later events or a refit cannot bring it back."""

    def __init__(self) -> None:
        self.entries: dict[int, Item] = {}
        self._tagged: dict[str, set[int]] = {}

    def put(self, key: int, item: Item) -> None:
        if old := self.entries.get(key):
            for tag in set(old.tags):
                self._tagged[tag].discard(key)
                if not self._tagged[tag]:
                    del self._tagged[tag]
        self.entries[key] = item
        for tag in item.tags:
            self._tagged.setdefault(tag, set()).add(key)

    def tagged(self, tags: Sequence[str], every: bool) -> set[int]:
        """The keys of the items with any of these tags, or with `every` one."""
        groups = [self._tagged.get(tag, set()) for tag in tags]
        return set.intersection(*groups) if every else set.union(*groups)

    def permits(self, key: int, tags: Sequence[str], every: bool, now: float) -> bool:
        """Whether the item may be shown at wall time `now`, and has the tags if any are given."""
        item = self.entries.get(key)
        if now >= (item.blocked_from if item else math.inf):
            return False
        return not tags or (all if every else any)(key in self._tagged.get(tag, ()) for tag in tags)
