"""The one engine behind the rank workers, HTTP, `import` and `evaluate`. It does no I/O."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stream_rec.engine.context import Context, own_values, read_context
from stream_rec.engine.query import Explanation, Listing, Query
from stream_rec.engine.ranking.blend import SIMILAR_BLEND, TRENDING_BLEND
from stream_rec.engine.ranking.candidates import propose
from stream_rec.engine.ranking.explain import explain as explain_ranked
from stream_rec.engine.ranking.filters import Filter, keys_of, passing
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.ranking.pipeline import Policy, Ranked, listings, order_candidates
from stream_rec.engine.state import checkpoint
from stream_rec.engine.state.catalogue import Catalogue
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.pairs import POOL_ENTRIES
from stream_rec.ids import item_key
from stream_rec.schema.items import Interests, Item
from stream_rec.schema.top_up import topped_up
from stream_rec.settings import Settings
from stream_rec.settings.events import SignalSettings
from stream_rec.settings.ranking import RankingSettings
from stream_rec.signals.batches import span
from stream_rec.signals.deltas import Deltas
from stream_rec.signals.records import HEADER, LIKE, RECORD, Profiles
from stream_rec.signals.weights import SignalTable

BATCH = 24  # users ranked together: enough to spread Python's overhead, few enough to stay in the cache
_NO_RULES = RankingSettings(exploration=0)
_SIMILAR = Policy(SIMILAR_BLEND, _NO_RULES)
_DEFAULT_SIGNALS = SignalTable.of(SignalSettings())


class Engine:
    """Not thread-safe. `now` is always wall time, and serves only to tell which items have expired."""

    def __init__(self, settings: Settings, pair_entries: int = POOL_ENTRIES) -> None:
        self.evidence = Evidence(settings.limits.max_items, pair_entries)
        self._model = Model()
        self.signals = SignalTable.of(settings.signals)

    @property
    def clock(self) -> float:
        """The stream's time in epoch seconds; 0 until two users have sent events."""
        return self.evidence.trends.clock.now

    @property
    def model(self) -> Model:
        return self._model

    def fold(self, deltas: Deltas) -> None:
        self.evidence.fold(deltas)

    @property
    def catalogue(self) -> Catalogue:
        return self.evidence.catalogue

    def update_catalogue(self, items: Iterable[Item], purged: Sequence[str] = ()) -> None:
        """Take whole entries, and forget the `purged` ones. An entry with `deleted` blocks its item."""
        if purged:
            self.evidence.purge(np.unique(keys_of(purged)))
        self.evidence.update_catalogue(items)

    def use(self, model: Model) -> None:
        self._model = model
        self.evidence.use(model)

    def dump_counts(self) -> dict[str, np.ndarray]:
        """The counts and the items' ids, without the catalogue or the model."""
        return checkpoint.dump(self.evidence.trends, self.evidence.pairs)

    def load_counts(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Start from `dump_counts`, on an engine that has folded nothing."""
        self.evidence.load(arrays)

    def name_of(self, key: int) -> str | None:
        table, entry = self.evidence.table, self.catalogue.entries.get(int(key))
        return entry.item_id if entry else table.names[table.find(np.array([key], np.uint64))[0]] or None

    def item(self, item_id: str) -> Item | None:
        entry = self.catalogue.entries.get(item_key(item_id))
        return None if entry is None or entry.deleted else entry

    def take_changed(self, limit: int) -> list[str]:
        """Items whose similar list is out of date, the longest waiting first."""
        return self.evidence.take_changed(limit)

    def rank(
        self,
        profiles: Profiles,
        k: int,
        ranking: RankingSettings,
        now: float,
        interests: Sequence[Interests | None] | None = None,
    ) -> list[Listing]:
        """Each user's top k. A user's list does not depend on who else is in the batch."""
        allowed, policy = Filter.of(self.evidence, Query(k), now), Policy.of(self._model, ranking)
        lists: list[Listing] = []
        for begin in range(0, len(profiles), BATCH):
            stated = interests[begin : begin + BATCH] if interests else None
            context = self.context(span(profiles, begin, begin + BATCH), ranking, stated)
            lists += listings(self.evidence, context, self._rank(context, allowed, policy, k), k)
        return lists

    def recommend(
        self,
        profile: Profiles,
        query: Query,
        ranking: RankingSettings,
        now: float,
        interests: Interests | None = None,
    ) -> Listing:
        """One user's list, with filters and explanations."""
        context = self.context(profile, ranking, [interests])
        return self._answer(context, query, Policy.of(self._model, ranking), now, profile.records)

    def similar(self, item_id: str, query: Query, now: float) -> Listing:
        """Items like this one, topped up from trending. `personal` says whether the item is known."""
        return self._answer(self._item_context([item_id]), query, _SIMILAR, now, None)

    def similar_lists(self, item_ids: Sequence[str], k: int, now: float) -> list[Listing]:
        """`similar` for many items at once, without filters, at a fraction of the cost."""
        allowed, lists = Filter.of(self.evidence, Query(k), now), []
        for begin in range(0, len(item_ids), BATCH):
            context = self._item_context(item_ids[begin : begin + BATCH])
            lists += listings(self.evidence, context, self._rank(context, allowed, _SIMILAR, k), k)
        return lists

    def trending(
        self,
        query: Query,
        now: float,
        profile: Profiles | None = None,
        ranking: RankingSettings | None = None,
    ) -> Listing:
        """What is trending, without what `profile` has consumed."""
        ranking = (ranking or _NO_RULES).model_copy(update={"exploration": 0})
        profile = Profiles.empty(1) if profile is None else profile
        context = self.context(profile, ranking)
        context.personal[:] = False
        return self._answer(context, query, Policy(TRENDING_BLEND, ranking), now, profile.records)

    def rerank(
        self,
        profile: Profiles,
        item_ids: Sequence[str],
        ranking: RankingSettings,
        now: float,
        interests: Interests | None = None,
        explain: bool = False,
    ) -> Listing:
        """Order the caller's items: by score, then unknown ones as given, then those the user has consumed.

        Only repeats and hidden, expired or deleted items are dropped. The last two groups score 0.
        """
        evidence, distinct = self.evidence, list(dict.fromkeys(item_ids))
        keys = keys_of(distinct)
        kept = passing(evidence, keys, Query(), now)
        slots = np.where(kept, evidence.table.find(keys), -1)
        # What cannot be shown and has no entry to block it is merely unknown here.
        kept[~kept] = [key not in self.catalogue.entries for key in keys[~kept].tolist()]
        names, slots = np.array(distinct, object)[kept], slots[kept]
        context = self.context(profile, ranking, [interests])
        consumed = own_values(evidence, context, context.barred, slots[None])[0] > 0
        scored = slots[(slots >= 0) & ~consumed]
        candidates = np.append(scored, np.int32(-1))[None]
        ranking = ranking.model_copy(update={"exploration": 0})
        ranked = order_candidates(evidence, context, candidates, Policy.of(self._model, ranking), len(scored))
        listing = self._listing(context, ranked, Query(len(scored), explain=explain), profile.records)
        for rest, reason in (
            (names[slots < 0], "nothing is known about it"),
            (names[consumed], "already seen"),
        ):
            listing.items += rest.tolist()
            listing.scores += [0.0] * len(rest)
            if listing.explanations is not None:
                listing.explanations += [Explanation([reason], {}) for _ in rest]
        listing.expires = float(evidence.table.blocked_from[slots].min(initial=np.inf))
        return listing

    def eligible(self, keys: np.ndarray, scores: np.ndarray, query: Query, now: float) -> Listing:
        """From items that another model has ranked, best first, the first `query.k` that pass the filters."""
        listing, step = Listing([], []), max(2 * query.k, 256)
        for start in range(0, len(keys), step):
            for at in start + np.flatnonzero(passing(self.evidence, keys[start : start + step], query, now)):
                if len(listing.items) == query.k:
                    return listing
                if item_id := self.name_of(keys[at]):
                    listing.items.append(item_id)
                    listing.scores.append(float(scores[at]))
                    listing.personal = True
        return listing

    def top_up(
        self,
        listing: Listing,
        query: Query,
        now: float,
        profile: Profiles,
        ranking: RankingSettings | None = None,
    ) -> Listing:
        """Fill such a list up to `query.k` from `trending`."""
        if len(listing.items) >= query.k:
            return listing
        missing = replace(query, k=query.k - len(listing.items), exclude=(*query.exclude, *listing.items))
        rest = self.trending(missing, now, profile, ranking)
        own = dict(zip(listing.items, listing.scores, strict=True))
        scores = topped_up(own, zip(rest.items, rest.scores, strict=True), query.k)
        explanations = (listing.explanations or []) + (rest.explanations or []) if query.explain else None
        return replace(listing, items=list(scores), scores=list(scores.values()), explanations=explanations)

    def allowed(self, item_ids: Sequence[str], query: Query, now: float) -> list[bool]:
        """Which items of a cached list may still be shown, and pass the query's filters."""
        return passing(self.evidence, keys_of(item_ids), query, now).tolist()

    def context(
        self,
        profiles: Profiles,
        ranking: RankingSettings,
        interests: Sequence[Interests | None] | None = None,
    ) -> Context:
        """The first stage of ranking, which the trainer shares."""
        return read_context(self.evidence, self.signals, profiles, ranking.repeat, interests)

    def _item_context(self, item_ids: Sequence[str]) -> Context:
        """The context of imaginary users who have each liked one of these items and nothing else."""
        records = np.zeros(len(item_ids), RECORD)
        records["item"], records["kind"] = keys_of(item_ids), LIKE
        profiles = Profiles(np.zeros(len(records), HEADER), records, np.arange(len(records) + 1))
        context = read_context(self.evidence, _DEFAULT_SIGNALS, profiles, {})
        context.personal = context.own.slots >= 0
        return context

    def _rank(self, context: Context, allowed: Filter, policy: Policy, k: int) -> Ranked:
        candidates = propose(self.evidence, context, allowed, k, policy.blend.focus)
        return order_candidates(self.evidence, context, candidates, policy, k)

    def _answer(
        self, context: Context, query: Query, policy: Policy, now: float, records: np.ndarray | None
    ) -> Listing:
        ranked = self._rank(context, Filter.of(self.evidence, query, now), policy, query.k)
        return self._listing(context, ranked, query, records)

    def _listing(self, context: Context, ranked: Ranked, query: Query, records: np.ndarray | None) -> Listing:
        listing = listings(self.evidence, context, ranked, query.k)[0]
        if query.explain:
            listing.explanations = explain_ranked(self.evidence, context, ranked, len(listing.items), records)
        return listing
