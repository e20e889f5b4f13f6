"""The source `again`: the user's own items, those most likely to be taken again now first."""

from collections.abc import Iterator

import numpy as np

from stream_rec.engine.context import OwnItems, values_at
from stream_rec.engine.feeds.batch import Batch
from stream_rec.engine.feeds.orders.habits import Habits, Moments, no_habits, repeatables
from stream_rec.engine.feeds.orders.tables import table_name
from stream_rec.engine.feeds.orders.takings import VISIT_GAP, Takings, are_purchases, kinds_named
from stream_rec.engine.feeds.source import Direct, Few
from stream_rec.engine.offers import Proposal, by_score
from stream_rec.signals.batches import digest_all

OLD_LOG = 90 * 86400  # a stream whose time is this far behind the wall clock's goes by its own
JUST_TAKEN = 5.0  # off the logit of an item of the visit that is going on, which no example shows
_UNITS = (("year", 365 * 86400), ("day", 86400), ("hour", 3600), ("minute", 60))


class Again(Direct):
    outside = "the user has not taken it before"
    lists_any = False

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        table, profiles = batch.evidence.table, batch.profiles
        rows, starts = digest_all(profiles.records, profiles.starts, batch.signals)
        turned_down = np.flatnonzero(rows["strength"] < 0)
        self.barred = OwnItems(table.find(rows["item"][turned_down]), np.searchsorted(turned_down, starts))
        self.personal = np.ones(len(batch), bool)

        self._habits = habits = self._fitted()
        self._takings = takings = Takings.of(profiles, batch.signals, habits.kinds)
        self._now = self._times()
        moments = Moments(takings.starts[:-1], takings.starts[1:], self._now)
        self._own = own = repeatables(takings, moments, habits)
        users = np.repeat(np.arange(len(batch)), np.diff(own.starts))
        logits = np.einsum("rf,f->r", own.features, habits.weights)
        logits[self._now[users] - takings.seconds[own.last] <= VISIT_GAP] -= JUST_TAKEN
        best = np.full(len(batch), -np.inf, np.float32)
        np.maximum.at(best, users, logits)
        self._items = OwnItems(table.find(own.items), own.starts)
        self._chances = np.exp(np.maximum(logits - best[users], -20))

    def _fitted(self) -> Habits:
        batch, events = self.batch, self.batch.feed.ranking.goal_events
        if table := batch.model.tables.get(table_name("again", events)):
            return Habits(*table)
        # Until a fit has seen whether this is a shop, a view or a click must not pass for a purchase.
        strong = np.flatnonzero(batch.signals.weights >= 1).astype(np.uint16)
        return no_habits(kinds_named(events) if events else strong)

    def _times(self) -> np.ndarray:
        """The present for each user, in epoch seconds."""
        batch, starts = self.batch, self.batch.profiles.starts
        stream, known = np.full(len(batch), batch.evidence.trends.clock.now), np.diff(starts) > 0
        stream[known] = np.maximum(stream[known], batch.profiles.records["second"][starts[1:][known] - 1])
        return np.where(batch.now - stream > OLD_LOG, stream, np.maximum(stream, batch.now))

    def proposals(self, few: Few, room: int) -> Iterator[Proposal]:
        return self.reserve(few)

    def reserve(self, few: Few) -> Iterator[Proposal]:
        yield Proposal(by_score(self._items.slots, self._chances, self._items.starts), 1)

    def scores(self, candidates: np.ndarray) -> np.ndarray:
        return values_at(self._items, self._chances, candidates, self.batch.evidence.scratch)

    def reasons(self, slots: np.ndarray) -> list[str]:
        rows = {slot: row for row, slot in enumerate(self._items.slots.tolist())}
        return [self._reason(rows[slot]) if slot in rows else "not taken before" for slot in slots.tolist()]

    def _reason(self, row: int) -> str:
        """Such as 'you bought it 6 times, about every 14 days, last 13 days ago'."""
        own, verb = self._own, "bought" if are_purchases(self._habits.kinds) else "came to"
        times, (first, last) = int(own.times[row]), self._takings.seconds[[own.first[row], own.last[row]]]
        ago = f"{_duration(self._now[0] - last)} ago" if self._now[0] - last >= 60 else "just now"
        if times == 1:
            return f"you {verb} it once, {ago}"
        rhythm = f"about {_duration((last - first) / (times - 1))} apart"
        return f"you {verb} it {times} times, {rhythm}, last {ago}"


def _duration(seconds: float) -> str:
    unit, length = next((one for one in _UNITS if seconds >= 0.98 * one[1]), _UNITS[-1])
    count = round(seconds / length)
    return f"{count} {unit}{'s' * (count != 1)}"
