"""The read path: a cached list where it is current and fills the page, and else one ranked on the spot."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from stream_rec.conditions.parser import parse
from stream_rec.engine.feeds.feed import Feed
from stream_rec.engine.query import Listing, Query
from stream_rec.errors import BadRequest
from stream_rec.feed_names import PERSONAL, SIMILAR, TRENDING
from stream_rec.live.lists import subject_of
from stream_rec.roles.serve.answers import ListAnswer, PageAnswer, WhyAnswer, add_details, list_answer
from stream_rec.roles.serve.ask import (
    NO_PARAMETERS,
    Ask,
    Viewers,
    check_attributes_known,
    check_parameters_used,
)
from stream_rec.roles.serve.body_requests import PageRequest, RerankRequest
from stream_rec.roles.serve.cache import Cache
from stream_rec.roles.serve.paging import next_cursor, unseen
from stream_rec.roles.serve.requests import ListRequest, WhyRequest
from stream_rec.roles.serve.shared_engine import SharedEngine
from stream_rec.roles.serve.visitors import Visitor
from stream_rec.schema.accounts import Account
from stream_rec.settings.feeds import FeedSettings
from stream_rec.signals.records import Profiles
from stream_rec.store.lookups import LookedUp, look_up

# Other lists are counted by whether they are personal, so that `served:trending` means a fallback.
_COUNTED_AS = {"similar": "similar", "together": "similar", "trending": "popular", "newest": "popular"}


class Reader:
    """Thread-safe. Raises `store.Unavailable`."""

    def __init__(self, live: SharedEngine) -> None:
        self._live, self._store, self._size = live, live.store, live.settings.lists.size
        self._viewers = Viewers(live.settings)
        self._cache = Cache(live, self._viewers.feeds)

    def ask(
        self,
        request: ListRequest,
        parameters: Mapping[str, Any] = NO_PARAMETERS,
        unsaved: FeedSettings | None = None,
    ) -> Ask:
        """Raises BadRequest."""
        ask = self._resolve(request, parameters, unsaved)
        if parameters:
            check_parameters_used(parameters, ask.conditions)
        return ask

    def answer(self, asks: Sequence[Ask]) -> list[ListAnswer | BadRequest]:
        """Answer many requests with a few round trips to Redis in all. None may name a classic model."""
        answers: dict[Ask, ListAnswer | BadRequest] = {}
        with self._live.held() as engine:
            keys = [self._cache.keys_for(ask) for ask in asks]
            found = self._look_up([key for own in keys for key in own], [ask.viewer.user for ask in asks])
            now = time.time()
            for ask, own in zip(asks, keys, strict=True):
                try:
                    check_attributes_known(ask.filter, engine.catalogue)
                    if listing := self._cache.listing(ask, own, found, now):
                        answers[ask] = self.page(ask, listing, True)
                except BadRequest as error:
                    answers[ask] = error
            if len(answers) < len(asks):
                ranked = self._rank([ask for ask in asks if ask not in answers], found, now)
                answers |= {ask: self.page(ask, listing) for ask, listing in ranked.items()}
        return [answers[ask] for ask in asks]

    def answer_one(self, ask: Ask) -> ListAnswer:
        """Raises BadRequest."""
        [answer] = self.answer([ask])
        if isinstance(answer, BadRequest):
            raise answer
        return answer

    def rows(self, request: PageRequest) -> PageAnswer:
        """Each row is ranked without the items of the rows above it. Raises BadRequest."""
        asks = [self._resolve(row, request.param) for row in request.lists()]
        check_parameters_used(request.param, [one for ask in asks for one in ask.conditions])
        rows, shown, seeds = [], list[str](), list[str]()
        with self._live.held() as engine:
            visitor, now = self.visitor(asks[0].viewer.user, request.context), time.time()
            for ask in asks:
                check_attributes_known(ask.filter, engine.catalogue)
                ask.exclude += (*shown, *(seeds if ask.viewer.feed.source == "because" else ()))
                listing = self._rank_alone(ask, visitor, now)
                rows.append(self.page(ask, listing))
                shown += listing.items
                seeds += filter(None, [listing.seed])
        return {"rows": rows}

    def why(self, request: WhyRequest, parameters: Mapping[str, Any]) -> WhyAnswer:
        """Raises BadRequest."""
        ask = self.ask(request.as_list(self._size), parameters)
        with self._live.held() as engine:
            visitor = self.visitor(ask.viewer.user, ask.context)
            check_attributes_known(ask.filter, engine.catalogue)
            feed, subject = self._feed_for(ask, visitor), replace(visitor.subject, seeds=ask.seeds)
            verdict = engine.why(feed, visitor.profile, subject, ask.query(), time.time(), request.item_id)
        return {"place": verdict.place, "reasons": verdict.reasons}

    def rerank(self, request: RerankRequest) -> ListAnswer:
        """Raises BadRequest."""
        viewer = self._viewers.of(request.user_id, request.feed or PERSONAL, request.model, request.diversity)
        condition = parse(request.filter) if request.filter else None
        query = Query(filter=condition, parameters=request.param, explain=request.explain)
        check_parameters_used(request.param, [*viewer.feed.conditions, *filter(None, [condition])])
        with self._live.held() as engine:
            visitor = self.visitor(viewer.user, request.context)
            check_attributes_known(condition, engine.catalogue)
            listing = engine.rerank_as(
                viewer.feed, visitor.profile, visitor.subject, query, time.time(), request.items
            )
            answer = list_answer(listing, range(len(listing.items)), viewer.variant, request.feed or "")
            if request.details:
                add_details(answer, engine)
            self._live.counts["served:rerank"] += 1
        return answer

    def visitor(self, user: str | None, context: Sequence[str] = ()) -> Visitor:
        """Read one stored id, and bring the catalogue up to date on the way."""
        with self._live.held() as engine:
            profiles = self._store.shards.profiles(self._look_up([], [user]).heads)
            account = self._store.shards.accounts(profiles).get(user or "")
            return Visitor.of(
                engine, profiles.get(user or ""), subject_of(user, Account.unpack(account)), context
            )

    def page(self, ask: Ask, listing: Listing, cached: bool = False) -> ListAnswer:
        """Cut the page that was asked for. The caller holds the lock."""
        places, feed = unseen(listing.items, ask.seen)[: ask.k], ask.viewer.feed
        answer = list_answer(listing, places, ask.viewer.variant, feed.name, len(ask.seen))
        answer["next_cursor"] = next_cursor(ask.seen, [listing.items[at] for at in places])
        answer["cached"] = cached
        if feed.source == "because":
            answer["seed"] = listing.seed
        elif feed.source == "newest":
            answer["source"] = "newest"
        if ask.request.details:
            add_details(answer, self._live.engine)
        if not ask.request.preview:
            self._live.counts[f"served:{_COUNTED_AS.get(feed.source, answer['source'])}"] += 1
            self._live.counts["ranked_on_read"] += not cached
        return answer

    def _resolve(
        self, request: ListRequest, parameters: Mapping[str, Any], unsaved: FeedSettings | None = None
    ) -> Ask:
        given, feed = vars(request), unsaved or request.feed or request.built_in
        return Ask(
            request,
            self._viewers.of(request.user_id, feed, given.get("model"), given.get("diversity")),
            parameters,
        )

    def _look_up(self, keys: list[str], users: Iterable[str | None]) -> LookedUp:
        found = look_up(self._store, keys, filter(None, users))
        self._live.follow_catalogue(found.catalogue)
        return found

    def _rank(self, asks: list[Ask], found: LookedUp, now: float) -> dict[Ask, Listing]:
        """Users' plain lists of one feed are ranked together, which is several times cheaper."""
        engine, listings, together = self._live.engine, {}, defaultdict(list)
        heads = {user: head for ask in asks if (user := ask.viewer.user) and (head := found.heads[user])}
        whole, accounts = self._store.shards.profiles(heads), self._store.shards.accounts(heads)
        for ask in asks:
            user, feed = ask.viewer.user, ask.viewer.feed
            profile, subject = (
                whole.get(user or ""),
                subject_of(user, Account.unpack(accounts.get(user or ""))),
            )
            plain = not (ask.filtered or ask.seeds or ask.parameters or ask.request.explain)
            if profile and plain and feed.name not in (SIMILAR, TRENDING) and ask.depth <= self._size:
                together[feed].append((ask, profile, subject))
            else:
                listings[ask] = self._rank_alone(ask, Visitor.of(engine, profile, subject, ask.context), now)
        for feed, members in together.items():
            group, profiles, subjects = zip(*members, strict=True)
            query = Query(max(ask.depth for ask in group))
            listings.update(
                zip(group, engine.lists(feed, Profiles.unpack(profiles), subjects, query, now), strict=True)
            )
        return listings

    def _rank_alone(self, ask: Ask, visitor: Visitor, now: float) -> Listing:
        subjects = [replace(visitor.subject, seeds=ask.seeds)]
        return self._live.engine.lists(
            self._feed_for(ask, visitor), visitor.profile, subjects, ask.query(), now
        )[0]

    def _feed_for(self, ask: Ask, visitor: Visitor) -> Feed:
        """A stranger's built-in list is the shared trending one. A known user's has their ranking rules."""
        viewer, feed, feeds = ask.viewer, ask.viewer.feed, self._viewers.feeds
        acted = len(visitor.profile.records) > 0
        if feed.name == PERSONAL and not (
            acted or visitor.subject.interests or feed.ranking.model == "popularity"
        ):
            return (
                replace(feed, source="trending") if viewer.overridden else feeds.get(TRENDING, viewer.variant)
            )
        if feed.name == TRENDING and acted and not viewer.overridden:
            return replace(feed, ranking=feeds.ranking(viewer.variant))
        return feed
