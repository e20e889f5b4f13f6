"""Playing profiles back through an engine in time order, as if their events were arriving live."""

from collections.abc import Mapping

import numpy as np

from stream_rec.engine.engine import Engine
from stream_rec.signals.batches import before
from stream_rec.signals.deltas import Deltas
from stream_rec.signals.records import Profiles, millis_of
from stream_rec.signals.replay import VoteReplay

_CHUNK = 1 << 16  # events whose deltas are worked out at once


class Replay:
    """`order` holds positions in `history.records` by time, and the first `position` of them are folded.

    `names` gives the id of each item key. Without it the engine ranks as well, but lists empty ids.
    """

    def __init__(self, history: Profiles, engine: Engine, names: Mapping[int, str] | None = None) -> None:
        self.history, self.engine, self._names = history, engine, names
        self.order = np.argsort(millis_of(history.records), kind="stable")
        self._votes = VoteReplay(history, engine.signals)
        self.position = 0
        self._chunk_start = self._chunk_end = 0

    def advance(self, position: int) -> None:
        """Fold events until `position` of them have been played."""
        while self.position < min(position, len(self.order)):
            if self.position == self._chunk_end:
                events = self.order[self.position : self.position + _CHUNK]
                self._deltas = self._votes.deltas(events)
                self._chunk_start, self._chunk_end = self.position, self.position + len(events)
            begin, end = self.position - self._chunk_start, min(position, self._chunk_end) - self._chunk_start
            hits, chain = self._deltas.between(begin, end)
            names = [self._names[key] for key in hits["item"].tolist()] if self._names else []
            self.engine.fold(Deltas(hits, chain, names))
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
        return self.history.only(played)
