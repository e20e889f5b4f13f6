"""Playing profiles back through an engine in time order, as if their events were arriving live."""

from collections.abc import Mapping

import numpy as np

from stream_rec.engine.engine import Engine
from stream_rec.signals.batches import before, only
from stream_rec.signals.deltas import Deltas, replay_deltas
from stream_rec.signals.records import Profiles

_CHUNK = 1 << 16  # events whose deltas are worked out at once


class Replay:
    """`order` holds positions in `history.records` by time, and the first `position` of them are folded.

    `names` gives the id of each item key. Without it the engine ranks as well, but lists empty ids.
    """

    def __init__(self, history: Profiles, engine: Engine, names: Mapping[int, str] | None = None) -> None:
        self.history, self.engine, self._names = history, engine, names
        records = history.records
        self.order = np.argsort(records["second"].astype(np.int64) * 1000 + records["milli"], kind="stable")
        self.position = 0
        self._chunk_start = self._chunk_end = 0

    def advance(self, position: int) -> None:
        """Fold events until `position` of them have been played."""
        while self.position < min(position, len(self.order)):
            if self.position == self._chunk_end:
                events = self.order[self.position : self.position + _CHUNK]
                self._deltas, self._ends = replay_deltas(self.history, events, self.engine.signals)
                self._chunk_start, self._chunk_end = self.position, self.position + len(events)
            begin, end = self.position - self._chunk_start, min(position, self._chunk_end) - self._chunk_start
            hits = self._deltas.hits[begin:end]
            hits = hits[(hits["flags"] != 0) | (hits["gain"] > 0)]
            names = [self._names[key] for key in hits["item"].tolist()] if self._names else []
            self.engine.fold(Deltas(hits, self._deltas.chain[self._ends[begin] : self._ends[end]], names))
            self.position = self._chunk_start + end

    def profiles_before(self, positions: np.ndarray) -> Profiles:
        """For each of these records, its user's profile as it stood just before it."""
        return before(self.history, positions)

    def played(self, position: int | None = None) -> Profiles:
        """Every profile as it stands now, or once `position` events are played."""
        events = self.order[: self.position if position is None else position]
        if len(events) == len(self.order):
            return self.history
        played = np.zeros(len(self.order), bool)
        played[events] = True
        return only(self.history, played)
