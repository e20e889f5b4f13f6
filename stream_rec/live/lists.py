"""Rank claimed users, and write their lists."""

import math
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from stream_rec.engine.feeds.feed import Feed
from stream_rec.engine.query import Query, Subject
from stream_rec.feed_names import PERSONAL
from stream_rec.live.follower import Follower
from stream_rec.live.tiers import tier_of_profile
from stream_rec.live.users.changes import Users
from stream_rec.schema.accounts import Account
from stream_rec.schema.latency import LATENCY_MILLIS
from stream_rec.schema.list_ids import make_list_id
from stream_rec.schema.lists import CachedList
from stream_rec.schema.profiles import first_millis
from stream_rec.settings import Settings
from stream_rec.signals.records import Profiles
from stream_rec.store import Store
from stream_rec.store.queue import MAX_CLAIM, Claim

_LATENCY_NAMES = [f"latency:{bound}" for bound in LATENCY_MILLIS]


def subject_of(user: str | None, account: Account) -> Subject:
    return Subject(user, account.attributes if account.stated else {}, account.interests)


def cached_lists(
    follower: Follower,
    feed: Feed,
    variant: str,
    size: int,
    subjects: Sequence[Subject],
    stamps: Iterable[str],
    profiles: Profiles | None = None,
) -> list[CachedList]:
    """Rank one feed for each subject. Without `profiles`, the lists are for no user."""
    engine, now = follower.engine, time.time()
    profiles = Profiles.empty(len(subjects)) if profiles is None else profiles
    listings = engine.lists(feed, profiles, subjects, Query(size, to_cache=True), now)
    source = "similar" if feed.seeded and subjects[0].seeds else "newest" if feed.source == "newest" else None
    clock, version, blocks, mark = (
        int(engine.clock),
        engine.model.version,
        follower.blocks,
        follower.catalogue_mark,
    )
    return [
        CachedList(
            stamp,
            listing.items,
            listing.scores,
            round(now, 3),
            make_list_id(variant, listing.items, feed=feed.name),
            source or ("personal" if listing.personal else "trending"),
            clock,
            version,
            blocks,
            listing.expires if listing.expires < math.inf else None,
            revision,
            feed.digest,
            mark,
            listing.missed,
            listing.seed,
            listing.progress,
        )
        for listing, stamp, revision in zip(
            listings, stamps, profiles.headers["written"].tolist(), strict=False
        )
    ]


class ListWriter:
    def __init__(self, settings: Settings, store: Store, follower: Follower) -> None:
        self._settings, self._store, self._follower = settings, store, follower
        self._users = Users(settings, store)
        self.counts: Counter[str] = Counter()  # not yet in Redis's totals

    def rewrite(self, users: Sequence[str]) -> None:
        """Bring the lists of these stored ids up to date now."""
        for start in range(0, len(users), MAX_CLAIM):
            claims = self._store.queue.claim_users(users[start : start + MAX_CLAIM])
            while not self._follower.sync():
                pass
            self.write(claims)

    def write(self, claims: Sequence[Claim]) -> None:
        """The follower must have synced since the claims. If this fails, they run out and are retried."""
        store, follower, variant_of = self._store, self._follower, self._settings.experiment.variant_of
        writes: list[tuple[str, str, CachedList | None]] = []
        by_variant = defaultdict(list)
        for claim in claims:
            for user, profile, packed in zip(claim.users, claim.profiles, claim.accounts, strict=True):
                account = Account.unpack(packed)
                if profile is None:
                    writes += [(key, claim.stamp, None) for key in store.lists.keys_of_user(user)]
                else:
                    by_variant[variant_of(user)].append(
                        (user, claim.stamp, profile, subject_of(user, account))
                    )
                if account.logins and first_millis(profile) <= account.logins[-1].until:
                    self._users.settle(user)
        for variant, members in by_variant.items():
            users, stamps, packed_profiles, subjects = zip(*members, strict=True)
            profiles, size = Profiles.unpack(packed_profiles), self._settings.lists.size
            for feed in follower.feeds.cached(variant, seeded=False):
                made = cached_lists(follower, feed, variant, size, subjects, stamps, profiles)
                writes += zip(map(store.keys.lists_of(feed.name).of, users), stamps, made, strict=True)
                if feed.name == PERSONAL:
                    self.counts.update(f"lists:{cached.source}" for cached in made)
        self._store.lists.write(writes)
        now = time.time()
        self._store.queue.settle(claims, partial(tier_of_profile, self._follower.engine.clock))
        waits = [(now - since) * 1000 for claim in claims for since in claim.since if since]
        self.counts["latency_sum_micros"] += round(sum(waits) * 1000)
        self.counts.update(_LATENCY_NAMES[bisect_left(LATENCY_MILLIS, wait)] for wait in waits)

    def flush_counts(self) -> None:
        counts, self.counts = self.counts, Counter()
        self._store.count(counts)
