"""What a source does for a batch. To add one, subclass `Direct` and list it in `sources.py`."""

from collections.abc import Iterable, Sequence
from typing import TypeGuard

import numpy as np

from stream_rec.engine.context import Context, OwnItems
from stream_rec.engine.feeds.batch import Batch
from stream_rec.engine.offers import Proposal, each_their_own, same_for_all
from stream_rec.engine.query import Explanation, Listing
from stream_rec.engine.ranking.filters import barred_items, joined
from stream_rec.engine.ranking.pipeline import Ranked, boost
from stream_rec.engine.state.masks import POOL

# For each list, `Masks.members` of its filters: None unless only a small share of the items pass.
Few = Sequence[np.ndarray | None]

NO_SLOTS = np.zeros(0, np.int32)


def is_all(slots: np.ndarray | None) -> TypeGuard[np.ndarray]:
    """Whether one of `Few` has every item that passes."""
    return slots is not None and len(slots) < POOL


class Source:
    """A subclass sets these three in its `__init__`."""

    barred: OwnItems  # what each list may not have
    personal: np.ndarray  # for each list, whether its user or its seed shapes it
    seeds: Sequence[Sequence[str]]  # for each list, the items that `item.` stands for in a condition

    context: Context | None = None  # that of the users whose penalties apply, if any do
    outside = "it is not among the first 1,000"  # why an item that breaks no rule is not listed
    lists_any = True  # false if it offers only a few of the items, and so `why` can rule out the rest
    takes_newcomers = False  # whether any item that comes to qualify is likely to be listed

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.seeds = [subject.seeds for subject in batch.subjects]

    def proposals(self, few: Few, room: int) -> Iterable[Proposal]:
        """For `room` candidates each. A quota or a strong boost calls it again, so keep what is slow."""
        raise NotImplementedError

    def order(self, candidates: np.ndarray, lift: np.ndarray | None) -> Ranked:
        """`lift` is the logarithm of each candidate's boosts."""
        raise NotImplementedError

    def explain(self, ranked: Ranked, count: int) -> list[Explanation]:
        """For the first `count` items of a batch of one."""
        raise NotImplementedError

    def annotate(self, listings: list[Listing]) -> None:
        """Add what only this source knows."""

    def reserve(self, few: Few) -> Iterable[Proposal]:
        """Every item that could pass, in roughly trending order. Ending with this keeps a list full."""
        if any(slots is not None for slots in few):
            yield Proposal(each_their_own([NO_SLOTS if slots is None else slots for slots in few]), 1)
        if any(more := [not is_all(slots) for slots in few]):
            yield Proposal(same_for_all(self.batch.evidence.trends.reserve(), len(few)), np.array(more))

    def barred_with_consumed(self, seeds: Context) -> OwnItems:
        """For a list about items: those items, and what the user has consumed if there is one."""
        batch = self.batch
        return joined(seeds.own, barred_items(batch.users())) if len(batch.profiles.records) else seeds.own


class Direct(Source):
    """A source that scores by itself, with no blend and no penalties."""

    def scores(self, candidates: np.ndarray) -> np.ndarray:
        """For (users, width) slots, scores of 0 or more in that shape. Those of -1 are ignored."""
        raise NotImplementedError

    def reasons(self, slots: np.ndarray) -> list[str]:
        """A phrase for each of the (n,) slots that are listed in a batch of one."""
        raise NotImplementedError

    def order(self, candidates: np.ndarray, lift: np.ndarray | None) -> Ranked:
        logits = np.log(self.scores(candidates) + 1e-20)
        if lift is not None:
            boost(logits, candidates, lift)
        logits[candidates < 0] = -np.inf
        features = np.empty((len(candidates), 0, candidates.shape[1]), np.float32)
        return Ranked(candidates, features, logits, [], (-logits).argsort(kind="stable"), None)

    def explain(self, ranked: Ranked, count: int) -> list[Explanation]:
        slots = ranked.candidates[0, ranked.order[0, :count]]
        return [Explanation([reason], {self.batch.feed.source: 1.0}) for reason in self.reasons(slots)]
