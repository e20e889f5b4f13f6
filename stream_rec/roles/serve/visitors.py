"""The person that a list is ranked for: a stored profile, a request's `context` items, or both."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_rec.engine.engine import Engine
from stream_rec.engine.query import Subject
from stream_rec.ids import item_key
from stream_rec.settings.events import BUILT_IN_KINDS
from stream_rec.settings.ranking import RankingSettings
from stream_rec.signals.records import RECORD, Profiles


@dataclass(slots=True)
class Visitor:
    profile: Profiles
    subject: Subject

    @classmethod
    def of(
        cls, engine: Engine, profile: bytes | None, subject: Subject, context: Sequence[str] = ()
    ) -> "Visitor":
        """The context counts as the visitor's latest clicks. Items that nothing is known of are ignored."""
        history = Profiles.unpack([profile])
        if keys := [key for key in map(item_key, context) if engine.name_of(key)]:
            clicks = np.zeros(len(keys), RECORD)
            clicks["item"], clicks["kind"] = keys, BUILT_IN_KINDS["click"]
            clicks["second"] = history.records["second"].max(initial=int(engine.clock or time.time()))
            records = np.concatenate([history.records, clicks])
            history = Profiles(history.headers, records, np.array([0, len(records)]))
        return cls(history, subject)

    def consumed(self, engine: Engine, ranking: RankingSettings) -> np.ndarray:
        """The keys of the items that may not be shown to this visitor again."""
        context = engine.context(self.profile, ranking)
        return context.rows["item"][context.barred]
