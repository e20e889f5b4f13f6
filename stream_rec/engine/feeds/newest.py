"""The source `newest`: by `published_at`, or else by when the item was first seen."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from stream_rec.engine.feeds.batch import Batch
from stream_rec.engine.feeds.source import NO_SLOTS, Direct, Few, is_all
from stream_rec.engine.offers import Proposal, each_their_own, same_for_all
from stream_rec.engine.ranking.filters import barred_items

HALVING_PLACES = 10  # the score halves over the first so many, which says how far a boost lifts an item
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # that a date can be written for


class Newest(Direct):
    takes_newcomers = True

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.barred, self.personal = barred_items(batch.users()), np.zeros(len(batch), bool)
        self._novelty = batch.evidence.novelty
        self._order = self._novelty.order()

    def proposals(self, few: Few, room: int) -> Iterator[Proposal]:
        if any(map(is_all, few)):
            yield Proposal(
                each_their_own([self._by_time(one) if is_all(one) else NO_SLOTS for one in few]), 1
            )
        yield Proposal(same_for_all(self._order, len(few)), np.array([not is_all(slots) for slots in few]))

    def reserve(self, few: Few) -> Iterator[Proposal]:
        return self.proposals(few, 0)

    def _by_time(self, slots: np.ndarray) -> np.ndarray:
        return slots[np.argsort(-self._novelty.times(slots), kind="stable")]

    def scores(self, candidates: np.ndarray) -> np.ndarray:
        return by_recency(np.where(candidates >= 0, self._novelty.times(candidates), -np.inf))

    def reasons(self, slots: np.ndarray) -> list[str]:
        published = self.batch.evidence.table.published_at[slots] != 0
        times = self._novelty.times(slots).tolist()
        return [
            f"{'published' if dated else 'first seen'} on {date_of(time):%Y-%m-%d}"
            if time
            else "of unknown age"
            for dated, time in zip(published, times, strict=True)
        ]


def date_of(seconds: float) -> datetime:
    return datetime.fromtimestamp(min(max(seconds, _FIRST_SECOND), _LAST_SECOND), UTC)


def by_recency(times: np.ndarray) -> np.ndarray:
    """Scores for (users, width) times: 1 for each user's latest, and less with each place after it."""
    places = np.argsort(-times, kind="stable").argsort()
    return 1 / (1 + places / HALVING_PLACES)
