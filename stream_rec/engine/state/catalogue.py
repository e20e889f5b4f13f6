"""The catalogue entries that a process holds, by key."""

from collections import Counter

from stream_rec.schema.items import Item


class Catalogue:
    """A copy of the stored catalogue, and so bounded by it.

    A deleted item keeps an empty entry there, so that later events or a refit cannot bring it back, until
    the entry is purged to make room.
    """

    def __init__(self) -> None:
        self.entries: dict[int, Item] = {}
        self.attribute_names: Counter[str] = Counter()  # how many entries have each

    def put(self, key: int, item: Item) -> None:
        self.purge(key)
        self.entries[key] = item
        for name in item.attributes:
            self.attribute_names[name] += 1

    def entry(self, key: int) -> Item | None:
        """None for a deleted item too."""
        entry = self.entries.get(key)
        return None if entry is None or entry.deleted else entry

    def purge(self, key: int) -> None:
        if old := self.entries.pop(key, None):
            for name in old.attributes:
                self.attribute_names[name] -= 1
                if not self.attribute_names[name]:
                    del self.attribute_names[name]
