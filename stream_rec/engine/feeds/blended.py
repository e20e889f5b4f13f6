"""The sources that the scorers and a blend serve: `personal`, `trending`, `similar` and `because`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from stream_rec.conditions.reading import holds
from stream_rec.engine.context import Context
from stream_rec.engine.feeds.batch import Batch
from stream_rec.engine.feeds.feed import common_filters
from stream_rec.engine.feeds.source import NO_SLOTS, Few, Source
from stream_rec.engine.offers import Proposal, each_their_own
from stream_rec.engine.query import Explanation, Listing
from stream_rec.engine.ranking import candidates
from stream_rec.engine.ranking.blend import SIMILAR_BLEND, TRENDING_BLEND, fixed_blend
from stream_rec.engine.ranking.explain import Past, explain
from stream_rec.engine.ranking.filters import barred_items, joined
from stream_rec.engine.ranking.likeness import likeness
from stream_rec.engine.ranking.pipeline import Policy, Ranked, order_candidates
from stream_rec.engine.scorers import content
from stream_rec.engine.state.visibility import showable
from stream_rec.engine.vectors.recency import DEPTH, RECENT
from stream_rec.ids import item_key
from stream_rec.signals.records import Profiles

SUITED_POOL = 1024  # of the few items that pass a narrow filter, how many are matched with the user
SUITED_SHARE = 0.5
LIKED_ENOUGH = 0.6  # of the strongest signal among a user's latest items, for one to be named as the seed


class Blended(Source):
    context: Context
    policy: Policy
    for_user = True  # false where `context` is that of seed items

    @cached_property
    def _offered(self) -> list[Proposal]:
        return list(candidates.proposals(self.batch.evidence, self.context, self.policy.blend.focus))

    def proposals(self, few: Few, room: int) -> Iterator[Proposal]:
        if any(slots is None or len(slots) > room for slots in few):  # otherwise there is room for all
            if any(slots is not None for slots in few) and self.personal.any():
                yield self._suited(few)
            yield from self._offered
        yield from self.reserve(few)

    def _suited(self, few: Few) -> Proposal:
        """Under a narrow filter the scorers' own offers nearly all fail, so the few that pass are matched."""
        evidence, context = self.batch.evidence, self.context
        pools = [NO_SLOTS if slots is None else slots[:SUITED_POOL] for slots in few]
        table = np.full((len(pools), max(1, *map(len, pools))), -1, np.int32)
        for row, pool in zip(table, pools, strict=True):
            row[: len(pool)] = pool
        matches = likeness(evidence, context.recent, context.weights[:, RECENT, None].copy(), table)[:, 0]
        if (
            context.interests is not None
            and (stated := content.describe(evidence, context, table)) is not None
        ):
            matches += stated[:, 0]
        orders = np.argsort(-matches, kind="stable")
        best = [
            row[order[match[order] > 0]] for row, match, order in zip(table, matches, orders, strict=True)
        ]
        return Proposal(each_their_own(best), SUITED_SHARE)

    def order(self, candidates: np.ndarray, lift: np.ndarray | None) -> Ranked:
        batch = self.batch
        return order_candidates(batch.evidence, self.context, candidates, self.policy, batch.query.k, lift)

    def explain(self, ranked: Ranked, count: int) -> list[Explanation]:
        records = self.batch.profiles.records if self.for_user else None
        past = Past(records, self.batch.signals, self._without)
        return explain(self.batch.evidence, self.context, ranked, count, past)

    def _without(self, keys: np.ndarray) -> Context:
        batch = self.batch
        if not self.for_user:
            return batch.items(
                [[seed for seed in self.seeds[0] if item_key(seed) != key] for key in keys.tolist()]
            )
        rows, kept = np.nonzero(batch.profiles.records["item"] != keys[:, None])
        starts = np.searchsorted(rows, np.arange(len(keys) + 1))
        profiles = Profiles(
            batch.profiles.headers.repeat(len(keys)), batch.profiles.records.take(kept), starts
        )
        return replace(batch, profiles=profiles, subjects=[batch.subjects[0]] * len(keys)).users()


class Personal(Blended):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.context = batch.users()
        self.barred, self.personal = barred_items(self.context), self.context.personal
        self.policy = Policy.of(batch.model, batch.feed.ranking)


class Trending(Blended):
    """The user's events only take out what they have consumed, and bring the penalties."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.context = batch.users()
        self.barred, self.personal = barred_items(self.context), self.context.personal
        self.personal[:] = False
        self.context.interests = None
        self.policy = Policy(TRENDING_BLEND, batch.feed.ranking)


class Similar(Blended):
    """Items like the seeds, topped up from trending."""

    for_user = False

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._centre_on_seeds()
        self.barred = self.barred_with_consumed(self.context)

    def _centre_on_seeds(self) -> None:
        ranking = self.batch.feed.ranking
        self.context = self.batch.items(self.seeds)
        self.personal = self.context.personal
        self.policy = Policy(
            SIMILAR_BLEND if ranking.model == "hybrid" else fixed_blend((ranking.model, 1.0)), ranking
        )


class Because(Similar):
    """Items like the latest one that the user clearly liked, unless the request names a seed."""

    def __init__(self, batch: Batch) -> None:
        Source.__init__(self, batch)
        users = batch.users()
        self.seeds = [given[:1] or self._liked(users, row) for row, given in enumerate(self.seeds)]
        self._centre_on_seeds()
        self.barred = joined(self.context.own, barred_items(users))

    def _liked(self, users: Context, row: int) -> list[str]:
        """The answer shows the seed, so it must be an item that this user could be shown."""
        batch, strengths = self.batch, users.strengths[row, :DEPTH]
        evidence, ranking = batch.evidence, batch.feed.ranking
        filters = common_filters(ranking.filter, ranking.catalogue_only)
        slots = users.recent[row, np.argsort(strengths < LIKED_ENOUGH * strengths.max(), kind="stable")]
        keys = evidence.table.keys[slots[slots >= 0]]
        for at in np.flatnonzero(showable(evidence.table, evidence.catalogue, keys, batch.now)).tolist():
            name, entry = evidence.table.names[slots[at]], evidence.catalogue.entry(int(keys[at]))
            if name not in batch.query.exclude and all(
                holds(one, entry, batch.scope(batch.subjects[row], ())) for one in filters
            ):
                return [name]
        return []

    def annotate(self, listings: list[Listing]) -> None:
        for listing, seeds in zip(listings, self.seeds, strict=True):
            listing.seed = seeds[0] if listing.personal else None
