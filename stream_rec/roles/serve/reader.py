"""The read path: a cached list where it is current and fills the page, and else one ranked on the spot."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from stream_rec.engine.feeds.feed import SIMILAR, Feed
from stream_rec.engine.query import Listing, Query, Subject
from stream_rec.roles.serve.answers import ListAnswer, add_details, list_answer
from stream_rec.roles.serve.ask import Ask, Viewers
from stream_rec.roles.serve.paging import next_cursor, unseen
from stream_rec.roles.serve.requests import (
    ListRequest,
    PersonalRequest,
    RerankRequest,
    SimilarRequest,
    TrendingRequest,
)
from stream_rec.roles.serve.shared_engine import SharedEngine
from stream_rec.roles.serve.visitors import Visitor
from stream_rec.schema.accounts import Account
from stream_rec.schema.lists import CachedList, decode_list
from stream_rec.schema.profiles import revision_of
from stream_rec.signals.records import Profiles
from stream_rec.store.lookups import LookedUp, look_up

# A shared list is stamped when it is written, by a worker that may not have heard of a change this recent.
_HEARING_SECONDS = 1
# Recommendations are counted by their source, so that `served:trending` means a fallback and nothing else.
_COUNTED_AS: dict[type, str] = {SimilarRequest: "similar", TrendingRequest: "popular"}


class Reader:
    """Thread-safe. Raises `store.Unavailable`."""

    def __init__(self, live: SharedEngine) -> None:
        self._live, self._store, self._lists = live, live.store, live.settings.lists
        self._viewers = Viewers(live.settings)

    def ask(self, request: ListRequest) -> Ask:
        given = vars(request)
        return Ask(request, self._viewers.of(request.user_id, given.get("model"), given.get("diversity")))

    def answer(self, requests: Sequence[ListRequest]) -> list[ListAnswer]:
        """Answer many requests with at most two round trips to Redis. None may name a classic model."""
        asks = [self.ask(request) for request in requests]
        with self._live.held():
            found = self._look_up([self._own_key(ask) for ask in asks], [ask.viewer.user for ask in asks])
            now = time.time()
            answers = {ask: answer for ask in asks if (answer := self._from_cache(ask, found, now))}
            if len(answers) < len(asks):
                ranked = self._rank([ask for ask in asks if ask not in answers], found, now)
                answers |= {ask: self.page(ask, listing) for ask, listing in ranked.items()}
        return [answers[ask] for ask in asks]

    def rerank(self, request: RerankRequest) -> ListAnswer:
        viewer = self._viewers.of(request.user_id, request.model, request.diversity)
        with self._live.held() as engine:
            visitor = self.visitor(viewer.user, request.context)
            listing = engine.rerank(
                visitor.profile,
                request.items,
                viewer.ranking,
                time.time(),
                Subject(interests=visitor.interests),
                Query(explain=request.explain),
            )
            answer = list_answer(listing, range(len(listing.items)), viewer.variant)
            if request.details:
                add_details(answer, engine)
            self._live.counts["served:rerank"] += 1
        return answer

    def visitor(self, user: str | None, context: Sequence[str] = ()) -> Visitor:
        """Read one stored id, and bring the catalogue up to date on the way."""
        with self._live.held():
            profiles = self._store.shards.profiles(self._look_up([], [user]).heads)
            account = self._store.shards.accounts(profiles).get(user or "")
            return Visitor.of(self._live.engine, profiles.get(user or ""), account, context)

    def page(self, ask: Ask, listing: Listing, cached: bool = False) -> ListAnswer:
        """Cut the page that was asked for. The caller holds the lock."""
        places = unseen(listing.items, ask.seen)[: ask.k]
        answer = list_answer(listing, places, ask.viewer.variant, len(ask.seen))
        answer["next_cursor"] = next_cursor(ask.seen, [listing.items[at] for at in places])
        answer["cached"] = cached
        if ask.request.details:
            add_details(answer, self._live.engine)
        kind = _COUNTED_AS.get(type(ask.request), answer["source"])
        self._live.counts[f"served:{kind}"] += 1
        self._live.counts["ranked_on_read"] += not cached
        return answer

    def _look_up(self, keys: list[str | None], users: list[str | None]) -> LookedUp:
        # Any user may turn out to be unknown, so the trending list comes along.
        wanted = [self._store.keys.trending, *filter(None, keys)] if any(keys) else []
        found = look_up(self._store, wanted, filter(None, users))
        self._live.follow_catalogue(found.catalogue)
        return found

    def _own_key(self, ask: Ask) -> str | None:
        """The cached list that could answer, if any."""
        request, keys = ask.request, self._store.keys
        if request.explain or ask.viewer.overridden or ask.depth > self._lists.size:
            return None
        if type(request) is PersonalRequest:
            return keys.users.of(ask.viewer.user) if ask.viewer.user and not request.context else None
        return keys.similar.of(request.item_id) if type(request) is SimilarRequest else keys.trending

    def _from_cache(self, ask: Ask, found: LookedUp, now: float) -> ListAnswer | None:
        key, profile = self._own_key(ask), found.heads.get(ask.viewer.user or "")
        if type(ask.request) is not PersonalRequest:
            key = None if profile else key  # a shared list has what this user consumed
        elif key and not profile:
            key = self._store.keys.trending
        value = found.lists[key] if key else None
        cached = decode_list(value) if value else None
        if cached is None or not self._is_current(cached, ask, profile, found.catalogue, now):
            return None
        listing = Listing(cached.items, cached.scores, cached.source != "trending")
        if ask.filtered or cached.blocks != self._live.follower.blocks or now >= (cached.expires or now + 1):
            allowed = self._live.engine.allowed(cached.items, ask.query(), now)
            listing.items = [item for item, passes in zip(cached.items, allowed, strict=True) if passes]
            listing.scores = [score for score, passes in zip(cached.scores, allowed, strict=True) if passes]
        return self.page(ask, listing, True) if len(unseen(listing.items, ask.seen)) >= ask.k else None

    def _is_current(
        self, cached: CachedList, ask: Ask, profile: bytes | None, catalogue: bytes, now: float
    ) -> bool:
        engine, max_age = self._live.engine, self._lists.max_age_seconds
        if (
            max(now - cached.at, engine.clock - cached.clock) > max_age
            or cached.model != engine.model.version
            or cached.settings != self._live.follower.lists_digest
        ):
            return False
        since_edit = int(cached.v) / 1e6 - (int(catalogue.partition(b"-")[0]) + 1) / 1e3
        if profile is None:
            return min(since_edit, cached.at - self._live.settled_at) > _HEARING_SECONDS
        return (
            since_edit >= 0
            and cached.profile == revision_of(profile)
            and cached.list_id.partition(".")[0] == ask.viewer.variant
        )

    def _rank(self, asks: list[Ask], found: LookedUp, now: float) -> dict[Ask, Listing]:
        """Plain personal lists of one variant are ranked together, which is several times cheaper."""
        engine, listings, together = self._live.engine, {}, defaultdict(list)
        heads = {user: head for ask in asks if (user := ask.viewer.user) and (head := found.heads[user])}
        whole, accounts = self._store.shards.profiles(heads), self._store.shards.accounts(heads)
        for ask in asks:
            user = ask.viewer.user or ""
            profile, account = whole.get(user), accounts.get(user)
            if profile and type(ask.request) is PersonalRequest and self._own_key(ask) and not ask.filtered:
                together[ask.viewer.variant].append((ask, profile, Account.unpack(account).interests))
            else:
                visitor = Visitor.of(engine, profile, account, vars(ask.request).get("context", ()))
                listings[ask] = self._rank_alone(ask, visitor, now)
        for members in together.values():
            group, profiles, interests = zip(*members, strict=True)
            depth, ranking = max(ask.depth for ask in group), group[0].viewer.ranking
            ranked = engine.rank(
                Profiles.unpack(profiles), depth, ranking, now, interests if any(interests) else None
            )
            listings.update(zip(group, ranked, strict=True))
        return listings

    def _rank_alone(self, ask: Ask, visitor: Visitor, now: float) -> Listing:
        engine, request, ranking, query = self._live.engine, ask.request, ask.viewer.ranking, ask.query()
        acted = len(visitor.profile.records) > 0
        if type(request) is SimilarRequest:
            feed = Feed(SIMILAR, "similar", ranking.without_rules())
            return engine.lists(feed, visitor.profile, [Subject(seeds=[request.item_id])], query, now)[0]
        if type(request) is PersonalRequest:
            query = replace(query, exclude=(*request.exclude, *request.context))
            if acted or visitor.interests or request.model == "popularity":
                return engine.recommend(visitor.profile, query, ranking, now, visitor.interests)
        return engine.trending(
            query,
            now,
            visitor.profile,
            ranking if acted or ask.viewer.overridden else ranking.without_rules(),
        )
