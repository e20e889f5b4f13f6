"""Rank claimed users, and write their lists."""

import math
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

from stream_rec.engine.query import Listing
from stream_rec.live.follower import Follower
from stream_rec.live.tiers import tier_of_profile
from stream_rec.live.users.changes import Users
from stream_rec.schema.accounts import Account
from stream_rec.schema.latency import LATENCY_MILLIS
from stream_rec.schema.list_ids import make_list_id
from stream_rec.schema.lists import CachedList
from stream_rec.schema.profiles import first_millis, revision_of
from stream_rec.settings import Settings
from stream_rec.signals.records import Profiles
from stream_rec.store import Store
from stream_rec.store.queue import MAX_CLAIM, Claim

_LATENCY_NAMES = [f"latency:{bound}" for bound in LATENCY_MILLIS]


def cached_list(
    follower: Follower, listing: Listing, stamp: str, variant: str, source: str, profile: bytes = b""
) -> CachedList:
    return CachedList(
        stamp,
        listing.items,
        listing.scores,
        round(time.time(), 3),
        make_list_id(variant, listing.items),
        source,
        int(follower.engine.clock),
        follower.engine.model.version,
        follower.blocks,
        listing.expires if listing.expires < math.inf else None,
        revision_of(profile),
        follower.lists_digest,
    )


class ListWriter:
    def __init__(self, settings: Settings, store: Store, follower: Follower) -> None:
        self._settings, self._store, self._follower = settings, store, follower
        self._rankings = settings.experiment.rankings(settings.ranking)
        self._users = Users(settings, store)
        self.counts: Counter[str] = Counter()  # not yet in Redis's totals

    def refresh(self, users: Sequence[str]) -> None:
        """Bring the lists of these stored ids up to date now."""
        for start in range(0, len(users), MAX_CLAIM):
            claims = self._store.queue.claim_users(users[start : start + MAX_CLAIM])
            while not self._follower.sync():
                pass
            self.write(claims)

    def write(self, claims: Sequence[Claim]) -> None:
        """The follower must have synced since the claims. If this fails, they run out and are retried."""
        key_of, variant_of = self._store.keys.users.of, self._settings.experiment.variant_of
        writes: list[tuple[str, str, CachedList | None]] = []
        by_variant = defaultdict(list)
        for claim in claims:
            for user, profile, packed in zip(claim.users, claim.profiles, claim.accounts, strict=True):
                account = Account.unpack(packed)
                if profile is None:
                    writes.append((key_of(user), claim.stamp, None))
                else:
                    by_variant[variant_of(user)].append(
                        (key_of(user), claim.stamp, profile, account.interests)
                    )
                if account.logins and first_millis(profile) <= account.logins[-1].until:
                    self._users.settle(user)
        for variant, members in by_variant.items():
            keys, stamps, profiles, interests = zip(*members, strict=True)
            listings = self._follower.engine.rank(
                Profiles.unpack(profiles),
                self._settings.lists.size,
                self._rankings[variant],
                time.time(),
                interests if any(interests) else None,
            )
            for key, stamp, profile, listing in zip(keys, stamps, profiles, listings, strict=True):
                source = "personal" if listing.personal else "trending"
                writes.append(
                    (key, stamp, cached_list(self._follower, listing, stamp, variant, source, profile))
                )
                self.counts[f"lists:{source}"] += 1
        self._store.lists.write(writes)
        now = time.time()
        self._store.queue.settle(claims, partial(tier_of_profile, self._follower.engine.clock))
        waits = [(now - since) * 1000 for claim in claims for since in claim.since if since]
        self.counts["latency_sum_micros"] += round(sum(waits) * 1000)
        self.counts.update(_LATENCY_NAMES[bisect_left(LATENCY_MILLIS, wait)] for wait in waits)

    def flush_counts(self) -> None:
        counts, self.counts = self.counts, Counter()
        self._store.count(counts)
