"""The catalogue entries that a process holds, by key and by tag."""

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

    def tagged(self, tags: Sequence[str], every: bool, among: set[int] | None = None) -> set[int]:
        """The keys of the items with any of these tags, or with `every` one. `among` narrows the search."""
        groups = [self._tagged.get(tag, set()) for tag in tags]
        if among is not None:
            groups = [among & group for group in groups]
        return set.intersection(*groups) if every else set.union(*groups)
