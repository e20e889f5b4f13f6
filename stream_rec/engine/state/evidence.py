"""Everything shared that lists are ranked from, kept in step: counts, catalogue and fitted model."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from stream_rec.engine.state import checkpoint
from stream_rec.engine.state.catalogue import Catalogue
from stream_rec.engine.state.columns import Columns
from stream_rec.engine.state.content import ContentIndex
from stream_rec.engine.state.fitted import Fitted
from stream_rec.engine.state.masks import Masks
from stream_rec.engine.state.neighbours import Neighbours
from stream_rec.engine.state.novelty import Novelty
from stream_rec.engine.state.pairs import PairRows
from stream_rec.engine.state.table import SEEN, ItemTable
from stream_rec.engine.state.trends import Trends
from stream_rec.ids import item_key
from stream_rec.schema.items import Item
from stream_rec.signals.deltas import Deltas

HEAD_ITEMS = 2048  # how many items the fitted vectors may propose; they score any candidate


class Evidence:
    def __init__(self, max_items: int, pair_entries: int) -> None:
        self.table = ItemTable()
        self.trends = Trends(self.table)
        self.pairs = PairRows(pair_entries)
        self.pairs.reserve(self.table.capacity)
        self.neighbours = Neighbours(self.trends, self.pairs)
        self.content = ContentIndex(self.table)
        self.catalogue = Catalogue()
        self.columns = Columns(self.table, self.catalogue)
        self.masks, self.novelty = Masks(self.columns, self.trends), Novelty(self.trends)
        self.fitted = Fitted()
        self.head = np.zeros(0, np.int32)  # the slots that fitted vectors may offer
        self._head_columns: dict[str, np.ndarray] = {}
        self.scratch = np.zeros(self.table.capacity, np.int32)  # by slot, for kernels; left all zero
        self._max_items = max_items
        self._vacated = 0  # slots that lost their entry and had no events, since the last eviction
        self._changed: deque[int] = deque()
        self._is_changed: set[int] = set()
        self._indexed_at = -1

    def fold(self, deltas: Deltas) -> None:
        known = self.table.size
        slots = self.table.add(deltas.hits["item"])
        self._admit(known)
        if deltas.names:
            self._name(slots, deltas.names)
        self.trends.fold(slots, deltas.hits)
        links = self.table.find(deltas.chain["item"])
        self.pairs.fold(links, np.ascontiguousarray(deltas.chain["op"]))
        if deltas.names:
            self.queue_changed(np.concatenate([slots, links]))
        self._evict()

    def update_catalogue(self, items: Iterable[Item]) -> None:
        latest = {item_key(item.item_id): item for item in items}
        known = self.table.size
        self.table.add(np.array([key for key, item in latest.items() if not item.deleted], np.uint64))
        self._admit(known)
        for key, item in latest.items():
            self.catalogue.put(key, item)
        slots = self.table.find(np.fromiter(latest, np.uint64, len(latest)))
        self._apply_entries(slots[slots >= 0])
        self.queue_changed(slots)
        self._evict()

    def purge(self, keys: np.ndarray) -> None:
        """Forget these distinct items' entries, which leaves them as if they had never had one."""
        table, slots = self.table, self.table.find(keys)
        for key in keys.tolist():
            self.catalogue.purge(key)
        slots = slots[slots >= 0]
        self._apply_entries(slots[table.names[slots] != ""])
        table.names[slots[table.stats[slots, SEEN] == 0]] = ""

    def use(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self.trends.use(fitted.trend_mix)
        self.table.model_rows[: self.table.size] = fitted.rows_of(self.table.keys[: self.table.size])
        self._indexed_at = -1

    def load(self, arrays: Mapping[str, np.ndarray]) -> None:
        known = self.table.size
        checkpoint.load(self.trends, self.pairs, arrays)
        self._admit(known)
        self._name(np.arange(self.table.size), [""] * self.table.size)
        self.queue_changed(self.trends.reserve())
        self._evict()

    def refresh_indexes(self) -> None:
        """Bring `head` and the content index up to date, after a new model or a doubling of the events."""
        if self.trends.hits > 2 * self._indexed_at:
            self._indexed_at = self.trends.hits
            self.content.reindex(self.trends.clock.now)
            slots = self.trends.reserve()
            self.head = slots[self.table.model_rows[slots] >= 0][:HEAD_ITEMS]
            self._head_columns.clear()

    def head_columns(self, name: str, vectors: np.ndarray) -> np.ndarray:
        """(dimensions, head) from fitted vectors of (items, dimensions), kept under `name` for reuse."""
        if name not in self._head_columns:
            self._head_columns[name] = vectors[self.table.model_rows[self.head]].T.copy()
        return self._head_columns[name]

    def name_of(self, key: int) -> str | None:
        table, entry = self.table, self.catalogue.entries.get(int(key))
        return entry.item_id if entry else table.names[table.find(np.array([key], np.uint64))[0]] or None

    def take_changed(self, limit: int) -> list[str]:
        slots = [self._changed.popleft() for _ in range(min(limit, len(self._changed)))]
        self._is_changed.difference_update(slots)
        return list(filter(None, self.table.names[slots].tolist()))

    def _move(self, new_slots: np.ndarray) -> None:
        """Follow the table to another capacity or numbering. `new_slots` is as `Columns.move` takes it."""
        self.columns.move(new_slots)
        self.masks, self.novelty = Masks(self.columns, self.trends), Novelty(self.trends)

    def _admit(self, known: int) -> None:
        """Set up the slots from `known` on, which the table has just added."""
        table = self.table
        if table.size == known:
            return
        if len(self.scratch) < table.capacity:
            self.pairs.reserve(table.capacity)
            self.scratch = np.zeros(table.capacity, np.int32)
            self._move(np.append(np.arange(known), -1))
        keys = table.keys[known : table.size]
        table.model_rows[known : table.size] = self.fitted.rows_of(keys)
        if self.catalogue.entries:
            listed = [slot for slot, key in enumerate(keys.tolist(), known) if key in self.catalogue.entries]
            if listed:
                self._apply_entries(np.array(listed, np.int32))

    def _name(self, slots: np.ndarray, names: Sequence[str]) -> None:
        """Give these slots the ids that they lack. A vote that moves to another user comes without its id,
        perhaps before the one that had it, and until an item has an id it cannot be shown."""
        nameless = np.flatnonzero(self.table.names[slots] == "").tolist()
        self.table.blocked_from[slots[nameless]] = 0
        for at in nameless:
            if names[at]:
                self.table.names[slots[at]], self.table.blocked_from[slots[at]] = names[at], np.inf

    def _apply_entries(self, slots: np.ndarray) -> None:
        """Bring these distinct slots in line with their catalogue entries, or with having none."""
        table, entries = self.table, self.catalogue.entries
        items = [entries.get(key) for key in table.keys[slots].tolist()]
        listed = np.array([item is not None and not item.deleted for item in items], bool)
        self._vacated += int(
            np.count_nonzero(table.listed[slots] & ~listed & (table.stats[slots, SEEN] == 0))
        )
        table.listed[slots] = listed
        names = zip(items, table.names[slots].tolist(), strict=True)
        table.names[slots] = [item.item_id if item else name for item, name in names]
        table.blocked_from[slots] = [item.blocked_from if item else np.inf for item in items]
        table.published_at[slots] = [(item and item.published_at) or 0 for item in items]
        table.first_seen[slots] = [(item and item.first_seen) or np.inf for item in items]
        self.content.put(slots, items)
        self.columns.put(slots)
        self.masks.note(slots)
        self.novelty.note(slots)

    def queue_changed(self, slots: np.ndarray) -> None:
        fresh = [slot for slot in np.unique(slots).tolist() if slot >= 0 and slot not in self._is_changed]
        self._changed.extend(fresh)
        self._is_changed.update(fresh)

    def _evict(self) -> None:
        """Past the limit, drop the coldest twentieth at once, since renumbering touches everything.

        Slots with neither an entry nor events go first, and do not count toward the limit: a process that
        started later does not have them, and must not be the only one to keep the items they would push out.
        """
        table, limit, twentieth = self.table, self._max_items, self._max_items // 20
        if table.size <= limit + min(self._vacated, twentieth):
            return
        kept = np.flatnonzero(table.listed | (table.stats[:, SEEN] > 0))
        if len(kept) > limit or not self._vacated:
            kept = kept[np.argsort(-self.trends.warmth()[kept], kind="stable")[: limit - twentieth]]
        self._vacated = 0
        new_slots = self.table.keep(np.sort(kept))
        self.pairs.renumber(new_slots)
        self.content.renumber(new_slots)
        self.trends.reset_orders()
        self._move(new_slots)
        self._changed = deque(slot for slot in new_slots[list(self._changed)].tolist() if slot >= 0)
        self._is_changed = set(self._changed)
        self._indexed_at = -1
