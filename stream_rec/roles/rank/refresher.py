"""Rank the lists of users who are away again, within a budget of CPU time that all rank workers share.

`engine/ranking/refresh.py` decides whose turn it is. All that must outlast this process is in Redis.
"""

import math
import random
import time

from stream_rec.engine.ranking.refresh import STEP_SECONDS, has_lapsed, nap, outdated_before, urgency
from stream_rec.live.follower import Follower
from stream_rec.live.lists import ListWriter
from stream_rec.schema.accounts import Account
from stream_rec.schema.profiles import revision_of
from stream_rec.settings import Settings
from stream_rec.store import Store
from stream_rec.store.queue import Claim

_FEWEST_USERS, _MOST_USERS = 4, 96  # in one step


class Refresher:
    """Takes the shards in turn. Users are spread evenly over them, so each needs the same share."""

    def __init__(self, settings: Settings, store: Store, follower: Follower, writer: ListWriter) -> None:
        self._lists, self._store, self._follower, self._writer = settings.lists, store, follower, writer
        self._shard = random.randrange(len(store.shards))
        self._finished = 0  # shards in a row that were left with no outdated list
        self._users = float(_FEWEST_USERS)  # as many as one step has time for
        self._resume_at = 0.0 if settings.lists.refresh_cores else math.inf
        # When the engine last changed at all, and when it took up its model. At a start these come from what
        # is stored, so that a restart outdates no list.
        self._revision, self._model = follower.revision, follower.engine.model.version
        self._moved_at = max(end.written_at for end in store.journals.ends(store.ledgers))
        self._model_at = follower.engine.model.fitted_at

    def rest(self) -> float:
        """Seconds until the next step is allowed."""
        return max(self._resume_at - time.monotonic(), 0.0)

    def step(self) -> None:
        """Refresh a few milliseconds' worth of the next shard's lists, and pay for it."""
        began, wanted = time.thread_time(), round(self._users)
        claims = self._claim(wanted)
        users, rest = sum(len(claim.users) for claim in claims), 0.0
        if users:
            self._follower.sync([self._shard])
            self._writer.write(claims)
            spent = time.thread_time() - began
            rest = self._store.refresh.spend(spent, self._lists.refresh_cores)
            self._writer.counts.update(refreshed=users, refresh_micros=round(spent * 1e6))
        if users == wanted:
            scaled = self._users * math.sqrt(STEP_SECONDS / max(spent, 1e-6))  # the root damps an odd step
            self._users, self._finished = min(max(scaled, _FEWEST_USERS), _MOST_USERS), 0
        else:
            self._finished += 1
        if self._finished == len(self._store.shards):
            rest, self._finished = max(rest, nap(self._lists.max_age_seconds)), 0
        self._shard = (self._shard + 1) % len(self._store.shards)
        self._resume_at = time.monotonic() + rest

    def _claim(self, limit: int) -> list[Claim]:
        """The outdated lists of the tier whose oldest is the most urgent, and then of the next."""
        now, oldest = self._store.refresh.oldest(self._store.shards.keys[self._shard])
        if self._revision != self._follower.revision:
            self._revision, self._moved_at = self._follower.revision, now
        if self._model != self._follower.engine.model.version:
            self._model, self._model_at = self._follower.engine.model.version, now
        self._model_at = min(self._model_at, now)  # the trainer's clock may be ahead
        # As over HTTP, no list of an earlier model counts as young.
        before = max(outdated_before(now, self._moved_at, self._lists.max_age_seconds), self._model_at)
        urgencies = {tier: urgency(tier, now - at) for tier, at in oldest.items() if at < before}
        if not urgencies:
            return []
        tiers = sorted(urgencies, key=urgencies.__getitem__, reverse=True)
        claims = self._store.queue.claim_oldest(self._shard, tiers, before, limit)
        lifetime = self._lists.ttl_days * 86400
        for claim in claims:  # the writer deletes the lists of a user who has no profile
            claim.profiles[:] = [
                None
                if has_lapsed(now - revision_of(profile) / 1e6, lifetime) and self._may_fall_back(account)
                else profile
                for profile, account in zip(claim.profiles, claim.accounts, strict=True)
            ]
        return claims

    def _may_fall_back(self, account: bytes | None) -> bool:
        """The fallback is ranked for no attributes, so it could break a filter for a user who has some."""
        return self._follower.feeds.user_names.isdisjoint(Account.unpack(account).attributes)
