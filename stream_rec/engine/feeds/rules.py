"""A feed's conditions, bound to the users of one batch: which items pass, are boosted or fill a quota."""

import math
from collections.abc import Sequence

import numpy as np

from stream_rec.conditions.reading import Scope, holds
from stream_rec.conditions.tree import ALWAYS, Node
from stream_rec.engine.context import OwnItems
from stream_rec.engine.feeds.batch import Batch
from stream_rec.engine.feeds.source import Few
from stream_rec.engine.ranking.filters import keys_of
from stream_rec.engine.state.masks import Mask, flags_of
from stream_rec.engine.state.visibility import showable


class Bound:
    """`filters`, `boosts` and `quotas` have a list of masks for each user.

    An item passes if it is in all of the user's `filters`, and not among their `excluded`.
    """

    def __init__(self, batch: Batch, seeds: Sequence[Sequence[str]]) -> None:
        self._batch, self._masks, feed = batch, batch.evidence.masks, batch.feed
        self.conditions = batch.filters
        self.scopes: list[Scope] = []
        if self.conditions or feed.conditions:
            self.scopes = list(map(batch.scope, batch.subjects, seeds))
        terms = [term for condition in self.conditions for term in condition.terms]
        masked = [term for term in terms if not term.is_exclusion]
        self.filters = self.masks_of(masked or [ALWAYS] * bool(terms))
        self.excluded = (
            self._struck_by([term for term in terms if term.is_exclusion]) if masked != terms else None
        )
        self.boosts = self.masks_of([when for when, _ in feed.boosts])
        self.quotas = self.masks_of([when for when, _ in feed.quotas])

    def masks_of(self, conditions: Sequence[Node]) -> list[tuple[Mask, ...]]:
        if not conditions:
            return [()] * len(self._batch)
        of, scopes = self._masks.of, self.scopes
        columns = [
            [of(one, scope) for scope in scopes] if one.inputs else [of(one, scopes[0])] * len(scopes)
            for one in conditions
        ]
        return list(zip(*columns, strict=True))

    def _struck_by(self, exclusions: list[Node]) -> OwnItems | None:
        found, starts = [], [0]
        for scope in self.scopes:
            own = [slots for one in exclusions if (slots := self._masks.struck_by(one, scope)) is not None]
            found += own
            starts.append(starts[-1] + sum(map(len, own)))
        return OwnItems(np.concatenate(found), np.array(starts)) if found else None

    def few(self, masks: Sequence[tuple[Mask, ...]]) -> Few:
        """For each user, all the slots in their masks if those are few, and else None."""
        if not masks[0]:
            return [None] * len(masks)
        found = {own: self._masks.members(own) for own in set(masks)}
        return [found[own] for own in masks]

    def flags(self, masks: Sequence[tuple[Mask, ...]], slots: np.ndarray) -> np.ndarray:
        """(users, masks, width): whether each of the (users, width) slots is in each of the user's masks."""
        return flags_of(self._masks.bits, rows_of(masks), slots)

    def lift(self, candidates: np.ndarray) -> np.ndarray | None:
        """The logarithm of each candidate's boosts, or None if the feed has none."""
        if not (boosts := self._batch.feed.boosts):
            return None
        return np.array([math.log(factor) for _, factor in boosts], np.float32) @ self.flags(
            self.boosts, candidates
        )

    def passing(self, keys: np.ndarray) -> np.ndarray:
        """For a batch of one: a flag for each of these items, which need not have a slot."""
        batch = self._batch
        table, catalogue = batch.evidence.table, batch.evidence.catalogue
        flags = showable(table, catalogue, keys, batch.now)
        if batch.query.exclude:
            flags &= ~np.isin(keys, keys_of(batch.query.exclude))
        if self.conditions:
            slots = table.find(keys)
            passes = self.flags(self.filters, slots[None])[0].all(axis=0)
            if self.excluded:
                passes &= ~np.isin(slots, self.excluded.slots)
            for at in np.flatnonzero(flags & (slots < 0)).tolist():
                entry = catalogue.entry(int(keys[at]))
                passes[at] = all(holds(one, entry, self.scopes[0]) for one in self.conditions)
            flags &= passes
        return flags

    def next_turn(self, slots: np.ndarray) -> np.ndarray:
        """For each user's (users, k) listed slots, the first time at which `now` could change a filter."""
        turns = np.full(slots.shape, np.inf)
        for term in (term for condition in self.conditions for term in condition.terms if term.clocks):
            if any(clock.inputs for clock in term.clocks):
                found = np.array(
                    [self._masks.next_turn(term, *pair) for pair in zip(self.scopes, slots, strict=True)]
                )
            else:
                found = self._masks.next_turn(term, self.scopes[0], slots)
            np.minimum(turns, found, out=turns)
        return turns.min(axis=1, initial=np.inf, where=slots >= 0)


def rows_of(masks: Sequence[tuple[Mask, ...]]) -> np.ndarray:
    """(users, masks)."""
    return np.array([mask.row for own in masks for mask in own], np.int32).reshape(len(masks), len(masks[0]))
