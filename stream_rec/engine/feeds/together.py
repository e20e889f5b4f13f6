"""The source `together`: what is taken in the same order or visit as the seed items.

    score = (|fitted| + purity * (LIVE * |live| + TREND * trending)) * (1 + users of the last week) ** FRESH

`fitted` is each seed's chance of having the item with it, from the model. `live` is how closely users took
the item before or after each seed, from the pair counts, which follow every event. Both are taken over the
seeds as a norm and not as a sum, so that one strong tie in a large cart outweighs many slight ones. The
pair counts cannot tell a view from a purchase, so they weigh by the share of events that take an item.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.context import OwnItems, values_at
from stream_rec.engine.feeds.batch import Batch
from stream_rec.engine.feeds.orders.companions import NO_COMPANIONS, Companions
from stream_rec.engine.feeds.orders.tables import table_name
from stream_rec.engine.feeds.orders.takings import are_purchases
from stream_rec.engine.feeds.source import Direct, Few
from stream_rec.engine.offers import Proposal, by_score, same_for_all
from stream_rec.engine.ranking.explain import FILLER, title_of
from stream_rec.engine.ranking.filters import barred_items, joined, keys_of
from stream_rec.engine.state.neighbours import LONE_USER, SHRINKAGE
from stream_rec.engine.state.pairs import AFTER, BEFORE, BEGIN, LENGTH, UNIT, USERS
from stream_rec.engine.state.table import FANS
from stream_rec.engine.state.table import TREND as DECAYED
from stream_rec.engine.state.trends import SPANS, standing
from stream_rec.signals.records import Int

LIVE, TREND, FRESH = 2.0, 0.02, 0.1
UNCONFIRMED = 0.25  # of a live tie that the model has not found in orders: it is new, or spans two visits
SLIGHT = 2e-4  # a live tie below this for each further seed is not read, which keeps a large cart quick
SHARE = 0.8  # of the candidates; the rest are trending
_WEEK = SPANS.index("1w")


class _Seeds(NamedTuple):
    """List u has the seeds from `starts[u]` up to `starts[u + 1]`, and seed s its companions likewise."""

    slots: np.ndarray
    starts: np.ndarray
    companions: np.ndarray  # slots
    chances: np.ndarray
    companion_starts: np.ndarray


class _Counts(NamedTuple):
    """The arrays of `PairRows` and of the table, and what the live counts weigh."""

    rows: np.ndarray
    neighbours: np.ndarray
    counts: np.ndarray
    stats: np.ndarray
    usual_weight: float
    weight: float


class Together(Direct):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        evidence, name = batch.evidence, table_name("together", batch.feed.ranking.goal_events)
        self._companions = Companions(*batch.model.tables.get(name, NO_COMPANIONS))
        # Sorted, so that not even rounding depends on the order of the seeds.
        carts = [sorted(set(seeds)) for seeds in self.seeds]
        self._keys = keys_of([item_id for cart in carts for item_id in cart])
        seeds = OwnItems(evidence.table.find(self._keys), np.cumsum([0, *map(len, carts)]))
        self.barred = joined(seeds, barred_items(batch.users())) if len(batch.profiles.records) else seeds
        self._tied, self._ties = self._tied_to(seeds)
        self.personal = np.diff(self._tied.starts) > 0

    def _tied_to(self, seeds: OwnItems) -> tuple[OwnItems, np.ndarray]:
        """The items with any tie to each list's seeds, and for each the first two terms of its score."""
        evidence, fitted, pairs = self.batch.evidence, self._companions, self.batch.evidence.pairs
        keys, chances, starts = _companions_of(self._keys, fitted)
        given = _Seeds(*seeds, evidence.table.find(keys), chances, starts)
        weights = evidence.trends.usual_weight, LIVE * float(fitted.purity[0])
        counts = _Counts(pairs.rows, pairs.neighbours, pairs.counts, evidence.table.stats, *weights)
        slots, ties, starts = _ties(given, counts, evidence.scratch)
        return OwnItems(slots, starts), ties

    def proposals(self, few: Few, room: int) -> Iterator[Proposal]:
        offers = by_score(self._tied.slots, self._ties, self._tied.starts)
        yield Proposal(offers, SHARE)
        yield Proposal(same_for_all(self.batch.evidence.trends.leaders()[:, 0], len(few)), 1 - SHARE)
        yield Proposal(offers, 1)
        yield from self.reserve(few)

    def scores(self, candidates: np.ndarray) -> np.ndarray:
        evidence = self.batch.evidence
        ties = values_at(self._tied, self._ties, candidates, evidence.scratch)
        users = evidence.table.stats[candidates, DECAYED + _WEEK] * evidence.trends.fading()[_WEEK]
        return (ties + self._trending(candidates)) * (1 + np.maximum(users, 0)) ** FRESH

    def _trending(self, slots: np.ndarray) -> np.ndarray:
        trends = self.batch.evidence.trends
        best = trends.trending(trends.leaders()[:1, 0].copy()).max(initial=1e-20)
        return trends.trending(slots) * (TREND * float(self._companions.purity[0]) / best)

    def reasons(self, slots: np.ndarray) -> list[str]:
        """Names the seed with the strongest tie, unless trending counted for more than all the seeds."""
        evidence = self.batch.evidence
        seeds = evidence.table.find(self._keys)
        alone = self._tied_to(OwnItems(seeds, np.arange(len(seeds) + 1)))
        each = values_at(*alone, np.tile(slots, (len(seeds), 1)), evidence.scratch)
        ties = values_at(self._tied, self._ties, slots[None].copy(), evidence.scratch)[0]
        verb = "often bought with" if are_purchases(self._companions.kinds) else "often taken with"
        reasons = []
        for place, (slot, trending) in enumerate(zip(slots, self._trending(slots), strict=True)):
            if ties[place] <= trending:
                reasons.append("trending now" if evidence.table.stats[slot, FANS] > 1 else FILLER)
                continue
            seed = int(each[:, place].argmax())
            fitted = (
                evidence.table.keys[slot] in _companions_of(self._keys[seed : seed + 1], self._companions)[0]
            )
            reasons.append(f"{verb if fitted else 'goes with'} {title_of(evidence, self._keys[seed])}")
        return reasons


@kernel
def _companions_of(keys: np.ndarray, fitted: Companions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For these items, their companions' keys and chances end to end, and where each item's start."""
    rows, starts = np.searchsorted(fitted.keys, keys), np.zeros(len(keys) + 1, np.int64)
    for at, row in enumerate(rows):
        known = row < len(fitted.keys) and fitted.keys[row] == keys[at]
        starts[at + 1] = starts[at] + (fitted.starts[row + 1] - fitted.starts[row] if known else 0)
    others, chances = np.empty(starts[-1], np.uint64), np.empty(starts[-1], np.float32)
    for at, row in enumerate(rows):
        for place in range(starts[at], starts[at + 1]):
            entry = fitted.starts[row] + place - starts[at]
            others[place], chances[place] = fitted.keys[fitted.others[entry]], fitted.chances[entry]
    return others, chances, starts


@kernel(fastmath=True, error_model="numpy")
def _ties(seeds: _Seeds, live: _Counts, places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each list's distinct slots and their ties end to end, and where each list's start.

    `places` is scratch by slot, and left all zero.
    """
    room = len(seeds.companions)
    for seed in seeds.slots:
        room += live.rows[seed, LENGTH]
    slots, starts = np.empty(room, np.int32), np.zeros(len(seeds.starts), np.int64)
    cubes, squares = np.zeros(room, np.float32), np.zeros(room, np.float32)
    end: Int = np.int64(0)
    for cart in range(len(starts) - 1):
        slight = SLIGHT * (seeds.starts[cart + 1] - seeds.starts[cart] - 1)
        for at in range(seeds.starts[cart], seeds.starts[cart + 1]):
            for entry in range(seeds.companion_starts[at], seeds.companion_starts[at + 1]):
                slot = seeds.companions[entry]
                if slot >= 0:
                    end = _enter(slot, slots, places, end)
                    cubes[places[slot] - 1] += seeds.chances[entry] ** 3
            seed = seeds.slots[at]
            per_user = 1 / (UNIT * (live.stats[seed, FANS] + SHRINKAGE))
            for entry in range(live.rows[seed, BEGIN], live.rows[seed, BEGIN] + live.rows[seed, LENGTH]):
                closeness = (live.counts[entry, AFTER] + live.counts[entry, BEFORE]) * per_user
                if closeness > slight:
                    # As in similar lists, one user alone, or four with no history, only break ties.
                    slot, users = live.neighbours[entry], max(live.counts[entry, USERS], 1)
                    worth = standing(live.stats, slot, live.usual_weight)
                    crowd = max(users - LONE_USER / min(worth, 1), 1 - LONE_USER) / users
                    end = _enter(slot, slots, places, end)
                    squares[places[slot] - 1] += (closeness * crowd) ** 2
        for place in range(starts[cart], end):
            places[slots[place]] = 0
        starts[cart + 1] = end
    ties = np.sqrt(squares[:end]) * np.float32(live.weight)
    for place in range(end):
        if cubes[place]:
            ties[place] += cubes[place] ** np.float32(1 / 3)
        else:
            ties[place] *= UNCONFIRMED
    return slots[:end], ties, starts


@kernel
def _enter(slot: int, slots: np.ndarray, places: np.ndarray, end: Int) -> Int:
    """Give the slot the place `end` unless it has one. Returns the new end."""
    if places[slot]:
        return end
    slots[end], places[slot] = slot, end + 1
    return end + 1
