"""Whether a cached list can answer a request as well as one that is ranked on the spot."""

from itertools import compress

from stream_rec.conditions import tree
from stream_rec.engine.feeds.feed import Feeds
from stream_rec.engine.query import MAX_DEPTH, Listing, Subject
from stream_rec.feed_names import PERSONAL, TRENDING
from stream_rec.roles.serve.ask import Ask
from stream_rec.roles.serve.paging import unseen
from stream_rec.roles.serve.shared_engine import SharedEngine
from stream_rec.schema.lists import CachedList, decode_list
from stream_rec.schema.profiles import revision_of
from stream_rec.store.lookups import LookedUp

# A shared list may be written by a worker that has not yet heard of an event this recent.
_HEARING_SECONDS = 1


class Cache:
    """The caller holds the engine's lock."""

    def __init__(self, live: SharedEngine, feeds: Feeds) -> None:
        self._live, self._feeds, self._keys = live, feeds, live.store.keys
        self._lists, self._has_variants = live.settings.lists, bool(live.settings.experiment.variants)

    def keys_for(self, ask: Ask) -> tuple[str, ...]:
        """The lists that could answer: its own, and the fallback if its user may turn out to be unknown."""
        viewer, feed = ask.viewer, ask.viewer.feed
        if not feed.cached or viewer.overridden or ask.request.explain or ask.depth > self._lists.size:
            return ()
        if (
            ask.context
            or ask.parameters
            or len(ask.seeds) != feed.seeded
            or (ask.filter and ask.filter.inputs)
        ):
            return ()
        if ask.filtered and (feed.pins or feed.quotas or feed.caps):  # without some items, the places differ
            return ()
        if feed.seeded or viewer.user is None or feed.name == TRENDING:
            return (self._keys.list_of(feed.name, ask.seeds[0] if feed.seeded else None),)
        return self._keys.list_of(feed.name, viewer.user), self._keys.fallback_of(feed.name)

    def listing(self, ask: Ask, keys: tuple[str, ...], found: LookedUp, now: float) -> Listing | None:
        """From the lists of `keys_for`. None unless one is current and fills the page, or is all there is."""
        profile = found.heads.get(ask.viewer.user or "")
        own = len(keys) == 2 and profile is not None
        if not keys or not (own or (profile is None and self._is_like_anyone(ask))):
            return None
        value = found.lists[keys[0 if own else -1]]
        cached = decode_list(value) if value else None
        if cached is None or not self._is_current(cached, ask, profile, now):
            return None
        personal = cached.source in ("personal", "similar")
        listing = Listing(cached.items, cached.scores, personal, seed=cached.seed, progress=cached.progress)
        if ask.filtered:
            allowed = self._live.engine.allowed(cached.items, ask.query(), now, subject=Subject())
            listing.items, listing.scores = (
                list(compress(cached.items, allowed)),
                list(compress(cached.scores, allowed)),
            )
            listing.progress = cached.progress and list(compress(cached.progress, allowed))
        whole = cached.progress is not None and len(cached.items) < self._lists.size
        return listing if whole or len(unseen(listing.items, ask.seen)) >= ask.k else None

    def _is_like_anyone(self, ask: Ask) -> bool:
        """Whether a list that was ranked for no user suits this one, of whom nothing is stored."""
        feed = ask.viewer.feed
        if ask.viewer.user is None:
            return True
        if any(name.kind == tree.USER for condition in feed.conditions for name in condition.inputs):
            return False
        return not self._has_variants or (
            feed.is_built_in and feed.filters == self._feeds.shared[feed.name].filters
        )

    def _is_current(self, cached: CachedList, ask: Ask, profile: bytes | None, now: float) -> bool:
        engine, feed = self._live.engine, ask.viewer.feed
        if (
            max(now - cached.at, engine.clock - cached.clock) > self._lists.max_age_seconds
            or now >= (cached.expires or now + 1)
            or cached.model != engine.model.version
            or cached.settings != feed.digest
        ):
            return False
        name = TRENDING if feed.name == PERSONAL and profile is None else feed.name
        depth = MAX_DEPTH if ask.filtered else ask.depth
        if self._live.follower.edits.affects(name, cached, ask.seeds[0] if ask.seeds else None, depth):
            return False
        if profile is None:
            return cached.at - self._live.settled_at > _HEARING_SECONDS
        return (
            cached.profile == revision_of(profile) and cached.list_id.partition(".")[0] == ask.viewer.variant
        )
