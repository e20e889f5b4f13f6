"""One feed's list for every user, or for every item, ranked afresh a page at a time."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from stream_rec.engine.feeds.feed import Feeds
from stream_rec.engine.query import Listing, Query, Subject
from stream_rec.live.follower import Follower
from stream_rec.live.lists import subject_of
from stream_rec.schema.accounts import Account
from stream_rec.schema.list_ids import SHARED, make_list_id
from stream_rec.schema.profiles import HEADER_BYTES
from stream_rec.settings import Settings
from stream_rec.signals.records import Profiles
from stream_rec.store import Store

_PAGE_ROWS = 50_000  # listed items in a page, at most, so that memory does not grow with k


class ListPage(NamedTuple):
    owners: Sequence[str] = ()  # stored user ids, or for a feed with a seed, item ids
    listings: Sequence[Listing] = ()
    list_ids: Sequence[str] = ()


class AllLists:
    """Each page is ranked from the catalogue, the counts and the users' attributes as they then are."""

    def __init__(self, settings: Settings, store: Store, follower: Follower, feed: str, query: Query) -> None:
        self._store, self._follower, self._variant_of = store, follower, settings.experiment.variant_of
        self._feeds, self._name, self._query = Feeds(settings), feed, query
        self._step = min(_PAGE_ROWS // query.k, 2000)
        self._seeds: list[str] | None = None
        if self._feeds.get(feed).seeded:
            table = follower.engine.evidence.table
            names = list(filter(None, table.names[: table.size].tolist()))
            self._seeds = list(compress(names, follower.engine.allowed(names, Query(), time.time())))

    def __len__(self) -> int:
        """For users this is an upper bound, since some ids get no list."""
        return self._store.shards.count_users() if self._seeds is None else len(self._seeds)

    def pages(self, share: int, shares: int) -> Iterator[ListPage]:
        """One of several equal shares of the lists, numbered from 0."""
        if self._seeds is None:
            return self._of_users(range(share, len(self._store.shards), shares))
        return self._of_items(self._seeds[share::shares])

    def _of_items(self, seeds: list[str]) -> Iterator[ListPage]:
        for part in self._parts(seeds):
            yield self._page(SHARED, part, Profiles.empty(len(part)), [Subject(seeds=[one]) for one in part])

    def _of_users(self, numbers: range) -> Iterator[ListPage]:
        shards = self._store.shards
        for profiles in (page for shard in numbers for page in shards.scan(shard)):
            for users in self._parts(list(profiles)):
                by_variant = defaultdict(list)
                for user, packed in shards.accounts(users).items():
                    subject = subject_of(user, Account.unpack(packed))
                    # An anonymous id that has been merged into a user is left with nothing.
                    if len(profiles[user]) > HEADER_BYTES or subject.attributes or subject.interests:
                        by_variant[self._variant_of(user)].append((user, profiles[user], subject))
                for variant, members in by_variant.items():
                    owners, packed_profiles, subjects = zip(*members, strict=True)
                    yield self._page(variant, owners, Profiles.unpack(packed_profiles), subjects)

    def _parts(self, ids: list[str]) -> Iterator[list[str]]:
        return (ids[begin : begin + self._step] for begin in range(0, len(ids), self._step))

    def _page(
        self, variant: str, owners: Sequence[str], profiles: Profiles, subjects: Sequence[Subject]
    ) -> ListPage:
        while not self._follower.sync():
            pass
        feed = self._feeds.get(self._name, variant)
        listings = self._follower.engine.lists(feed, profiles, subjects, self._query, time.time())
        return ListPage(
            owners, listings, [make_list_id(variant, one.items, feed=feed.name) for one in listings]
        )
