"""The users who are most likely to take an item, from one pass over all profiles in Redis.

Nothing is kept between two calls, so an answer is never stale and no erased user can linger in it.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

import msgspec
import numpy as np

from stream_rec.conditions import tree
from stream_rec.conditions.reading import Scope, holds
from stream_rec.engine.audience import Appeal, alike_items
from stream_rec.engine.engine import Engine
from stream_rec.engine.feeds.feed import PERSONAL, Feeds
from stream_rec.engine.repeats import may_return
from stream_rec.errors import BadRequest
from stream_rec.feed_names import OWN_ITEMS
from stream_rec.ids import item_key, pseudonymiser
from stream_rec.schema.accounts import Account
from stream_rec.schema.attributes import Attributes
from stream_rec.settings import Settings
from stream_rec.signals.batches import digest_all
from stream_rec.signals.records import Profiles
from stream_rec.store import Store

MAX_AUDIENCE = 100_000
_STEP = 1000  # users judged at a time
_PROFILES_AT_ONCE = 100  # since any of them may be long
_VERDICTS = 10_000  # that are remembered
_UNSTATED = (0.0, None)

Held = Callable[[], AbstractContextManager[Engine]]  # gives the engine, which others may use in between


class UnknownItem(BadRequest):
    def __init__(self) -> None:
        super().__init__("This `item_id` has neither events nor a catalogue entry.", "item_id")


class Audience:
    """One item's, under the filters and the `repeat` setting of a feed, as each user's variant has it.

    Raises BadRequest. The engine is only ever held for about a millisecond.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        held: Held,
        item_id: str,
        feed: str = PERSONAL,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        self._store, self._held, self._variant_of = store, held, settings.experiment.variant_of
        feeds = Feeds(settings)
        self._feeds = {variant: feeds.get(feed, variant) for variant in settings.experiment.shares}
        if any(one.seeded or one.source in OWN_ITEMS for one in self._feeds.values()):
            message = f"The feed `{feed}` lists no new items for a user, and so has no audiences."
            raise BadRequest(message, "feed")
        self._key = np.uint64(item_key(item_id))
        with held() as engine:
            if engine.name_of(int(self._key)) is None:
                raise UnknownItem
            self._entry = engine.catalogue.entries.get(int(self._key))
            self._clock, self._signals = engine.clock, engine.signals
        spelling = pseudonymiser(settings.pseudonym_key)
        self._scope = Scope(time.time() // 1, parameters=parameters or {}, pseudonym=spelling)
        self.conditions = [condition for one in self._feeds.values() for condition in one.conditions]
        filters = [condition for one in self._feeds.values() for condition in one.filters]
        self._read = sorted({name for condition in filters for name in condition.names(tree.USER)})
        self._verdicts: dict[bytes, bool] = {}

    def best(self, k: int) -> dict[str, float]:
        """Up to k stored ids with their scores, best first. An item need not be published yet."""
        if (self._entry and self._entry.blocked_from <= time.time()) or not self._is_for_anyone():
            return {}
        users, scores = self._scored(k)
        order, chosen = np.argsort(-scores), dict[str, float]()
        for begin in range(0, len(order), _STEP):
            rows = order[begin : begin + _STEP]
            step = dict(zip(users[rows].tolist(), scores[rows].tolist(), strict=True))
            # The pass takes long enough for one of them to have been erased since.
            for user in self._store.shards.present(self._passing(list(step))):
                chosen.setdefault(user, step[user])
                if len(chosen) == k:
                    return chosen
        return chosen

    def _is_for_anyone(self) -> bool:
        """False if, in every variant, the item fails a part of a filter that does not depend on the user."""
        return any(
            all(
                holds(part, self._entry, self._scope)
                for condition in feed.filters
                for part in condition.conjuncts
                if not part.names(tree.USER)
            )
            for feed in self._feeds.values()
        )

    def _scored(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The ids and scores of all users who may belong."""
        appeal, shards = self._appeal(), self._store.shards
        repeats = any(feed.ranking.repeat for feed in self._feeds.values())
        users, scores = [np.zeros(0, object)], [np.zeros(0)]
        everyone = (page for shard in range(len(shards)) for page in shards.scan(shard))
        for page in self._profiles_of_those_who_pass() if self._few_pass(k) else everyone:
            names, profiles = np.fromiter(page, object, len(page)), Profiles.unpack(list(page.values()))
            own, had = appeal.scores(profiles)
            kept = (own > 0) & (~had | (repeats and self._due_again(names, profiles, had)))
            users.append(names[kept])
            scores.append(own[kept])
        return np.concatenate(users), np.concatenate(scores)

    def _few_pass(self, k: int) -> bool:
        """Whether it is quicker to read all accounts and score those who pass than the other way round.

        Both start by reading something of everyone. If a `share` of a sample passes, this way then reads
        `share * users` profiles, and the other `k / share` accounts.
        """
        if not self._read or "id" in self._read or any(self._holds(one, "", {}) for one in self._feeds):
            return False  # a user with no account may pass
        shards = self._store.shards
        sample = next(shards.scan_accounts(0), {})
        share = len(self._judged(map(bytes.decode, sample), sample.values())) / max(len(sample), 1)
        return share * share * shards.count_users() <= k

    def _profiles_of_those_who_pass(self) -> Iterator[dict[str, bytes]]:
        shards = self._store.shards
        for shard in range(len(shards)):
            judged = (
                self._judged(map(bytes.decode, page), page.values()) for page in shards.scan_accounts(shard)
            )
            users = list(set().union(*judged))
            for begin in range(0, len(users), _PROFILES_AT_ONCE):
                found = shards.profiles(shards.heads(users[begin : begin + _PROFILES_AT_ONCE]))
                yield {user: profile for user, profile in found.items() if profile}

    def _appeal(self) -> Appeal:
        with self._held() as engine:
            steps = alike_items(engine.evidence, self._key)
        pieces: list[tuple[np.ndarray, np.ndarray]] = []
        while True:
            with self._held():
                if (piece := next(steps, None)) is None:
                    return Appeal(self._key, pieces, self._clock)
            pieces.append(piece)
            time.sleep(0)  # a lock is not fair: without this, a waiting read may never get it

    def _passing(self, users: list[str]) -> list[str]:
        accounts = self._store.shards.accounts(users) if self._read else {}
        return self._judged(users, map(accounts.get, users))

    def _judged(self, users: Iterable[str], accounts: Iterable[bytes | None]) -> list[str]:
        """Those who pass. The filters are asked once for each combination of the values that they read."""
        passing, verdicts, names, by_id = [], self._verdicts, self._read, "id" in self._read
        [variant, *others] = self._feeds
        for user, account in zip(users, map(Account.unpack, accounts), strict=True):
            if others:
                variant = self._variant_of(user)
            values = [account.stated.get(name, _UNSTATED)[1] for name in names]
            case = msgspec.msgpack.encode(
                (variant, by_id and user, values)
            )  # as keys, True and 1 are the same
            if (verdict := verdicts.get(case)) is None:
                verdict = self._holds(variant, user, account.attributes)
                if len(verdicts) < _VERDICTS:
                    verdicts[case] = verdict
            if verdict:
                passing.append(user)
        return passing

    def _holds(self, variant: str, user: str, attributes: Attributes) -> bool:
        self._scope.user_id, self._scope.attributes = user, attributes
        return all(holds(one, self._entry, self._scope) for one in self._feeds[variant].filters)

    def _due_again(self, users: np.ndarray, profiles: Profiles, had: np.ndarray) -> np.ndarray:
        """Flags those of the users who `had` the item to whom their variant's `repeat` lets it return."""
        due, variants = np.zeros(len(users), bool), np.full(len(users), None)
        variants[had] = list(map(self._variant_of, users[had]))
        for variant, feed in self._feeds.items():
            if feed.ranking.repeat and (among := variants == variant).any():
                theirs = profiles.only(among[profiles.owners])
                rows, starts = digests = digest_all(theirs.records, theirs.starts, self._signals)
                returning = may_return(theirs, digests, self._signals, feed.ranking.repeat, self._clock)
                due[
                    np.searchsorted(starts, np.flatnonzero(returning & (rows["item"] == self._key)), "right")
                    - 1
                ] = True
        return due
