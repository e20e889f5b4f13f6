"""The one engine behind the rank workers, HTTP, `import` and `evaluate`. It does no I/O."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stream_rec.conditions.tree import tagged
from stream_rec.engine.context import Context, read_context
from stream_rec.engine.feeds import elsewhere, why
from stream_rec.engine.feeds.batch import Batch
from stream_rec.engine.feeds.feed import Feed
from stream_rec.engine.feeds.making import Making
from stream_rec.engine.feeds.placing import spelling_of
from stream_rec.engine.feeds.rules import Bound
from stream_rec.engine.query import Listing, Query, Subject
from stream_rec.engine.ranking.filters import keys_of
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.state import checkpoint
from stream_rec.engine.state.catalogue import Catalogue
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.pairs import POOL_ENTRIES
from stream_rec.feed_names import PERSONAL, SIMILAR, TRENDING
from stream_rec.ids import item_key, pseudonymiser
from stream_rec.schema.items import Interests, Item
from stream_rec.settings import Settings
from stream_rec.settings.ranking import RankingSettings
from stream_rec.signals.batches import span
from stream_rec.signals.deltas import Deltas
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable

BATCH = 48  # users ranked together: enough to spread Python's overhead, few enough to stay in the cache
NOBODY = Subject()
_NO_RULES = RankingSettings().without_rules()
_UNFILTERED = Feed(TRENDING, "trending", _NO_RULES)


class Engine:
    """Not thread-safe. `now` is wall time, for items' times and for conditions, or in a replay ANY_TIME."""

    def __init__(self, settings: Settings, pair_entries: int = POOL_ENTRIES) -> None:
        self.evidence = Evidence(settings.limits.max_items, pair_entries)
        self._model = Model()
        self.signals = SignalTable.of(settings.signals)
        self._pseudonym = pseudonymiser(settings.pseudonym_key)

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
        return self.evidence.name_of(key)

    def item(self, item_id: str) -> Item | None:
        return self.catalogue.entry(item_key(item_id))

    def outdate_all(self) -> None:
        """Have `take_changed` give every item, the trending ones first."""
        self.evidence.queue_changed(self.evidence.trends.reserve())

    def take_changed(self, limit: int) -> list[str]:
        """Items whose similar list is out of date, the longest waiting first."""
        return self.evidence.take_changed(limit)

    def lists(
        self, feed: Feed, profiles: Profiles, subjects: Sequence[Subject], query: Query, now: float
    ) -> list[Listing]:
        """A list for each profile and its subject. None depends on the others. Only one can be explained."""
        made: list[Listing] = []
        for begin in range(0, len(subjects), BATCH):
            part = span(profiles, begin, begin + BATCH) if len(subjects) > BATCH else profiles
            made += Making(self._batch(feed, part, subjects[begin : begin + BATCH], query, now)).lists()
        return made

    def prepare(self, feeds: Iterable[Feed]) -> None:
        """Build the columns that these feeds and the `tag` parameter read, so that no list waits for that."""
        self.evidence.masks.prepare(tagged(("",), False), None)
        for feed in feeds:
            for condition in feed.conditions:
                self.evidence.masks.prepare(condition, self._pseudonym)
            for cap in feed.caps:
                self.evidence.columns.words(cap.by, spelling_of(cap))

    def why(
        self, feed: Feed, profile: Profiles, subject: Subject, query: Query, now: float, item_id: str
    ) -> why.Verdict:
        return why.why(self._batch(feed, profile, [subject], query, now), item_id)

    def allowed(
        self,
        item_ids: Sequence[str],
        query: Query,
        now: float,
        feed: Feed = _UNFILTERED,
        subject: Subject = NOBODY,
    ) -> list[bool]:
        """Which of these items may be shown and pass the filters, whatever the user has consumed."""
        batch = self._batch(feed, Profiles.empty(1), [subject], query, now)
        return Bound(batch, [subject.seeds]).passing(keys_of(item_ids)).tolist()

    def rerank_as(
        self,
        feed: Feed,
        profile: Profiles,
        subject: Subject,
        query: Query,
        now: float,
        item_ids: Sequence[str],
    ) -> Listing:
        """As `elsewhere.reranked`, under the feed's filters, boosts and ranking settings."""
        feed = replace(feed, ranking=feed.ranking.model_copy(update={"exploration": 0}))
        return elsewhere.reranked(self._batch(feed, profile, [subject], query, now), item_ids)

    def from_scores(
        self,
        scored: tuple[np.ndarray, np.ndarray],
        method: str,
        profile: Profiles,
        ranking: RankingSettings,
        query: Query,
        now: float,
        subject: Subject = NOBODY,
    ) -> Listing:
        """The list of a classic method, from its keys and scores, best first. Trending tops it up."""
        batch = self._batch(Feed(TRENDING, "trending", ranking), profile, [subject], query, now)
        return elsewhere.from_scores(batch, *scored, method)

    # The built-in feeds, for callers that have ranking settings and know nothing else about the users.

    def rank(
        self,
        profiles: Profiles,
        k: int,
        ranking: RankingSettings,
        now: float,
        interests: Sequence[Interests | None] | None = None,
    ) -> list[Listing]:
        subjects = [Subject(interests=one) for one in interests] if interests else [NOBODY] * len(profiles)
        return self.lists(Feed(PERSONAL, "personal", ranking), profiles, subjects, Query(k), now)

    def recommend(
        self,
        profile: Profiles,
        query: Query,
        ranking: RankingSettings,
        now: float,
        interests: Interests | None = None,
    ) -> Listing:
        feed = Feed(PERSONAL, "personal", ranking)
        return self.lists(feed, profile, [Subject(interests=interests)], query, now)[0]

    def rerank(
        self,
        profile: Profiles,
        item_ids: Sequence[str],
        ranking: RankingSettings,
        now: float,
        query: Query | None = None,
    ) -> Listing:
        return self.rerank_as(
            Feed(PERSONAL, "personal", ranking), profile, NOBODY, query or Query(), now, item_ids
        )

    def similar(
        self, item_id: str, query: Query, now: float, ranking: RankingSettings = _NO_RULES
    ) -> Listing:
        feed = Feed(SIMILAR, "similar", ranking)
        return self.lists(feed, Profiles.empty(1), [Subject(seeds=[item_id])], query, now)[0]

    def similar_lists(self, item_ids: Sequence[str], k: int, now: float) -> list[Listing]:
        subjects = [Subject(seeds=[item_id]) for item_id in item_ids]
        return self.lists(
            Feed(SIMILAR, "similar", _NO_RULES), Profiles.empty(len(subjects)), subjects, Query(k), now
        )

    def trending(
        self, query: Query, now: float, profile: Profiles | None = None, ranking: RankingSettings = _NO_RULES
    ) -> Listing:
        profile = Profiles.empty(1) if profile is None else profile
        return self.lists(Feed(TRENDING, "trending", ranking), profile, [NOBODY], query, now)[0]

    def context(
        self,
        profiles: Profiles,
        ranking: RankingSettings,
        interests: Sequence[Interests | None] | None = None,
    ) -> Context:
        """The first stage of ranking, which the trainer shares."""
        return read_context(self.evidence, self.signals, profiles, ranking.repeat, interests)

    def _batch(
        self, feed: Feed, profiles: Profiles, subjects: Sequence[Subject], query: Query, now: float
    ) -> Batch:
        return Batch(
            self.evidence, self._model, self.signals, self._pseudonym, feed, query, now, profiles, subjects
        )
