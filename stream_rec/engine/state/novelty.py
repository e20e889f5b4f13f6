"""How new each item is, and all items in that order. Nothing is worked out until a list asks."""

import numpy as np

from stream_rec.engine.state.table import BORN
from stream_rec.engine.state.trends import Trends


class Novelty:
    """Good for as long as the table keeps its capacity and its numbering."""

    def __init__(self, trends: Trends) -> None:
        self._table, self._trends = trends.table, trends
        self._placed_by = np.zeros(self._table.capacity)  # the time by which each slot is in the order
        self._order, self._negated = np.zeros(0, np.int32), np.zeros(0)  # the slots, and minus those times
        self._edited: set[int] = set()
        self._sorted_at = 0
        self._quiet = np.inf, np.inf  # no item is published after the first time and before the second

    def note(self, slots: np.ndarray) -> None:
        """These slots' entries have changed."""
        self._edited.update(slots[slots < len(self._order)].tolist())
        since, until = self._quiet
        times = self._table.published_at[slots]
        self._quiet = since, float(times.min(initial=until, where=times > since))

    def next_publication(self, now: float) -> float:
        """The first `published_at` after this time, or infinity."""
        if not self._quiet[0] <= now < self._quiet[1]:
            times = self._table.published_at
            self._quiet = now, float(times.min(initial=np.inf, where=times > max(now, 0)))
        return self._quiet[1]

    def times(self, slots: np.ndarray) -> np.ndarray:
        """`published_at`, or else the earlier of the first entry and the first event."""
        published, born = self._table.published_at[slots], self._table.stats[slots, BORN]
        seen = np.minimum(self._table.first_seen[slots], np.where(born > 0, born, np.inf))
        return np.where(published != 0, published, np.where(seen < np.inf, seen, 0))

    def order(self) -> np.ndarray:
        """Every slot, the newest first."""
        size, known = self._table.size, len(self._order)
        if self._edited or known < size:
            slots = np.concatenate(
                [np.fromiter(self._edited, np.int32), np.arange(known, size, dtype=np.int32)]
            )
            self._edited.clear()
            self._place(slots[(slots >= known) | (self.times(slots) != self._placed_by[slots])], known)
        if self._trends.hits - self._sorted_at > size / 4:  # events of the past make items older
            self._sorted_at, slots = self._trends.hits, np.arange(size, dtype=np.int32)
            self._place(slots[self.times(slots) != self._placed_by[:size]], size)
        return self._order

    def _place(self, slots: np.ndarray, known: int) -> None:
        if not len(slots):
            return
        if (slots < known).any():
            staying = ~np.isin(self._order, slots, kind="table")
            self._order, self._negated = self._order[staying], self._negated[staying]
        self._placed_by[slots] = self.times(slots)
        slots = slots[np.argsort(-self._placed_by[slots], kind="stable")]
        places = np.searchsorted(self._negated, -self._placed_by[slots])
        self._order = np.insert(self._order, places, slots)
        self._negated = np.insert(self._negated, places, -self._placed_by[slots])
