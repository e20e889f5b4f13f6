"""The one path of every list: the source proposes, filters strike, the source orders, and rules place."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from stream_rec.conditions import tree
from stream_rec.conditions.tree import Node
from stream_rec.conditions.values import value_of, words_of
from stream_rec.engine.context import OwnItems
from stream_rec.engine.feeds.batch import Batch
from stream_rec.engine.feeds.placing import pinned_slots, place, spelling_of
from stream_rec.engine.feeds.rules import Bound, rows_of
from stream_rec.engine.feeds.source import is_all
from stream_rec.engine.feeds.sources import SOURCES
from stream_rec.engine.offers import Proposal, same_for_all
from stream_rec.engine.query import Explanation, Listing
from stream_rec.engine.ranking.candidates import WIDTH, Selection, width_for
from stream_rec.engine.ranking.filters import Filter, joined, keys_of
from stream_rec.engine.ranking.pipeline import Ranked, listings

MISSES, MISSES_EACH = 48, 16  # that a cached list remembers, and how many of them one proposal may give
STRONG_BOOST = 2  # from this factor on, the source is asked for a whole list of the boosted items
BOOSTED = 8  # candidates that a weaker boost brings, beside those that are proposed anyway
SPARE = 32  # candidates that would only fill up, and so can go to pins, boosts and quotas at no cost
MAX_ROUNDS = 32  # of proposing again, when a cap has turned away all the candidates that are left


class Making:
    """The lists of one batch."""

    def __init__(self, batch: Batch) -> None:
        self.batch, evidence, feed = batch, batch.evidence, batch.feed
        self.source = source = SOURCES[feed.source](batch)
        self.rules = rules = Bound(batch, source.seeds)
        self.pins = [pin for pin in feed.pins if batch.second < pin.ends]
        barred = joined(source.barred, rules.excluded) if rules.excluded else source.barred
        if batch.query.exclude:
            slots = evidence.table.find(keys_of(batch.query.exclude))
            barred = joined(
                barred, OwnItems(np.tile(slots, len(batch)), np.arange(len(batch) + 1) * len(slots))
            )
        self.allowed = Filter.of(
            evidence, barred, batch.now, rows_of(rules.filters) if rules.conditions else None
        )
        self._few = rules.few(rules.filters)

    def lists(self) -> list[Listing]:
        batch, k = self.batch, self.batch.query.k
        selection = self._select()
        ranked, filled = self._order(selection.candidates)
        # Where a cap ended a list early, other candidates may still fit.
        cut_short = []
        if batch.feed.caps and min(filled.tolist()) < k:
            cut_short = np.flatnonzero((filled < k) & (selection.filled > filled)).tolist()
        if cut_short and len(batch) == 1:
            ranked = self._order_with_more(selection, ranked, filled)
        self._ranked, made = ranked, listings(batch.evidence, self.source.personal, ranked, k)
        self.source.annotate(made)
        if batch.query.explain:
            made[0].explanations = self._explain(ranked, len(made[0].items))
        if batch.query.to_cache:
            self._prepare_for_cache(made, ranked, selection)
        for row in cut_short if len(batch) > 1 else ():
            [made[row]] = Making(batch.alone(row)).lists()
        return made

    def explain_place(self, at: int) -> Explanation:
        """For one item, counted from 0, of the list that `lists` has made for a batch of one."""
        return self._explain(replace(self._ranked, order=self._ranked.order[:, at:]), 1)[0]

    def _select(self) -> Selection:
        """Pins come first, and then the items that quotas and boosts wish for, so that all find room."""
        batch, rules, source, allowed = self.batch, self.rules, self.source, self.allowed
        feed, k = batch.feed, batch.query.k
        wishes = [
            (rules.quotas, at, math.ceil(2 * share * k), True) for at, (_, share) in enumerate(feed.quotas)
        ]
        wishes += [
            (rules.boosts, at, k if factor >= STRONG_BOOST else BOOSTED, factor >= STRONG_BOOST)
            for at, (_, factor) in enumerate(feed.boosts)
            if factor > 1
        ]
        width = width_for(k)
        extra = max(len(self.pins) + sum(count for _, _, count, _ in wishes) - SPARE, 0)
        misses = MISSES if batch.query.to_cache and rules.conditions else 0
        selection = Selection.of(batch.evidence, len(batch), width + extra, misses)
        if self.pins:
            offers = same_for_all(pinned_slots(batch.evidence, self.pins), len(batch))
            selection.add([Proposal(offers, 1)], allowed, len(self.pins))
        for masks, at, count, strong in wishes:
            wished = [own[at : at + 1] for own in masks]
            few = rules.few([own + one for own, one in zip(rules.filters, wished, strict=True)])
            proposals = (
                source.proposals(few, count)
                if strong
                else source.reserve([one if is_all(one) else None for one in few])
            )
            selection.add(proposals, allowed.within(rows_of(wished)), count)
        each = MISSES_EACH if source.lists_any else MISSES
        selection.fill(source.proposals(self._few, width), allowed, width, each)
        return selection

    def _order(self, candidates: np.ndarray) -> tuple[Ranked, np.ndarray]:
        """Also returns what `place` does."""
        batch, rules, feed = self.batch, self.rules, self.batch.feed
        if not (self.pins or feed.quotas or feed.caps):
            return self.source.order(candidates, rules.lift(candidates)), np.zeros(0)
        ranked = self.source.order(candidates.copy(), rules.lift(candidates))
        matches = rules.flags(rules.quotas, candidates) if feed.quotas else np.empty((len(batch), 0, 0), bool)
        quotas = [share for _, share in feed.quotas], matches
        return ranked, place(batch.evidence, ranked, batch.query.k, self.pins, quotas, feed.caps)

    def _order_with_more(self, selection: Selection, ranked: Ranked, filled: np.ndarray) -> Ranked:
        """For a batch of one: add candidates from outside the groups that are full, while there are any."""
        batch, rules = self.batch, self.rules
        for _ in range(MAX_ROUNDS):
            known = int(selection.filled[0])
            if filled[0] == batch.query.k or known < selection.candidates.shape[1]:
                break
            mask = batch.evidence.masks.outside(self._in_full_groups(ranked, int(filled[0])))
            earlier, selection = selection, Selection.of(batch.evidence, 1, known + WIDTH)
            selection.candidates[0, :known], selection.filled[0] = earlier.candidates[0], known
            proposals = self.source.proposals(rules.few([(*rules.filters[0], mask)]), WIDTH)
            selection.fill(proposals, self.allowed.within(rows_of([(mask,)])), WIDTH)
            if selection.filled[0] == known:
                break
            selection = selection._replace(candidates=selection.candidates[:, : selection.filled[0]].copy())
            ranked, filled = self._order(selection.candidates)
        return ranked

    def _in_full_groups(self, ranked: Ranked, filled: int) -> Node:
        """The condition that some cap would keep an item from the place after the first `filled`."""
        slots = ranked.candidates[0, ranked.order[0]]
        entries, tests = self.batch.evidence.columns.entries(slots[slots >= 0]), []
        for cap in self.batch.feed.caps:
            near = entries[max(filled - cap.within + 1, 0) if cap.within else 0 :]
            values = (value_of(entry, cap.by) for entry in near if entry)
            counts = Counter(word for value in values for word in set(words_of(value, spelling_of(cap))))
            tests.append((cap.by, tuple(sorted(word for word in counts if counts[word] >= cap.at_most))))
        return tree.has_any_of(tuple(tests))

    def _explain(self, ranked: Ranked, count: int) -> list[Explanation]:
        feed, rules = self.batch.feed, self.rules
        explanations, slots = (
            self.source.explain(ranked, count),
            ranked.candidates[:, ranked.order[0, :count]].copy(),
        )
        if not (self.pins or feed.boosts or feed.quotas):
            return explanations
        phrases = [
            f"{'boosted' if by > 1 else 'lowered'} {by:g}x, as {when.text}" for when, by in feed.boosts
        ]
        phrases += [
            f"counts toward the {share * 100:g}% quota for {when.text}" for when, share in feed.quotas
        ]
        flags = rules.flags([rules.boosts[0] + rules.quotas[0]], slots)[0].T
        pinned = set(pinned_slots(self.batch.evidence, self.pins).tolist())
        for explanation, slot, applies in zip(explanations, slots[0].tolist(), flags, strict=True):
            ruled = [phrase for phrase, flag in zip(phrases, applies, strict=True) if flag]
            explanation.reasons = ["pinned"] * (slot in pinned) + explanation.reasons + ruled
        return explanations

    def _prepare_for_cache(self, made: list[Listing], ranked: Ranked, selection: Selection) -> None:
        """Say until when each list holds, and which other items an edit could bring into it."""
        batch, table, k = self.batch, self.batch.evidence.table, self.batch.query.k
        turns = np.full(len(batch), min((pin.ends for pin in self.pins), default=np.inf))
        if any(condition.clocks for condition in self.rules.conditions):
            turns = np.minimum(
                turns, self.rules.next_turn(np.take_along_axis(ranked.candidates, ranked.order[:, :k], 1))
            )
        publication = batch.evidence.novelty.next_publication(batch.now)
        hashes, counts = (
            table.keys[selection.missed].astype(np.uint32),
            (selection.missed >= 0).sum(axis=1).tolist(),
        )
        for row, (listing, turn) in enumerate(zip(made, turns.tolist(), strict=True)):
            scarce = is_all(self._few[row]) or len(listing.items) < k or self.source.takes_newcomers
            listing.missed = (
                None if scarce and self.source.lists_any else hashes[row, : counts[row]].tobytes()
            )
            awaits = listing.missed is None or self.pins or batch.feed.quotas  # an item that is not out yet
            listing.expires = min(listing.expires, turn, publication if awaits else np.inf)
