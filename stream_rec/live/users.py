"""Changes to a user that are not events: stated interests, merges and erasure.

Each carries its time and may be applied any number of times, in any order with events. They are applied
at once and also published to the users topic, so that a Redis rebuilt from Kafka has them too.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from stream_rec.live.writing.profiles import profiles_of
from stream_rec.schema.accounts import Account
from stream_rec.schema.changes import Erase, Merge, SetInterests, UserChange
from stream_rec.schema.items import Interests
from stream_rec.settings import Settings
from stream_rec.signals.merge import merge
from stream_rec.signals.records import Profiles, times_of
from stream_rec.signals.weights import SignalTable
from stream_rec.store import Store

MAX_ALIASES = 100  # past this, the oldest alias's own profile is erased; the user keeps its events


@dataclass
class _User:
    """One user's data while it is edited."""

    profile: Profiles
    account: Account
    erased: bool = False

    @property
    def horizon(self) -> float:
        return int(self.profile.headers["horizon"][0]) / 1000


class Users:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._store = store
        self._table = SignalTable.of(settings.signals)

    def read(self, user: str) -> tuple[Profiles, Account]:
        profile, account = self._store.shards.user(user)
        return Profiles.unpack([profile]), Account.unpack(account)

    def erasure(self, user: str) -> Erase:
        """The change that erases all that is held now, events stamped ahead of the clock included."""
        return Erase(user, float(times_of(self.read(user)[0].records).max(initial=time.time())))

    def apply(self, change: UserChange) -> None:
        if isinstance(change, Erase):
            self._erase(change.user, change.at, set())
        elif isinstance(change, Merge):
            self._merge(change)
        else:
            self._set_interests(change)

    def forward(self, anonymous: str) -> None:
        """Copy a merged id's events to its user. Called again when late ones arrive.

        The shared counts stay as they are, since they took these events the first time.
        """
        profile, account = self.read(anonymous)
        times = times_of(profile.records)
        records = profile.records[(times > account.merged_since) & (times <= account.merged_at)]

        def adopt(user: _User) -> None:
            user.profile = merge(
                user.profile, np.zeros(len(records), np.int64), records, self._table, 0
            ).profiles
            if account.interests and not user.account.interests and account.interests_at > user.horizon:
                user.account = replace(
                    user.account, interests=account.interests, interests_at=account.interests_at
                )

        if account.merged_into:
            self._edit(account.merged_into, adopt)

    def _set_interests(self, change: SetInterests) -> None:
        def state(user: _User) -> None:
            if change.at > max(user.account.interests_at, user.horizon):
                interests = None if change.interests == Interests() else change.interests
                user.account = replace(user.account, interests=interests, interests_at=change.at)

        self._edit(change.user, state)

    def _merge(self, change: Merge) -> None:
        if change.user == change.anonymous:
            return

        def add_alias(user: _User) -> None:
            if change.at > user.horizon and change.anonymous not in user.account.aliases:
                user.account = replace(
                    user.account, aliases=(*user.account.aliases, change.anonymous)[-MAX_ALIASES:]
                )

        def point(user: _User) -> None:
            was = user.account
            if change.at > max(was.merged_at, user.horizon):
                # On a shared device, what came before the last person's log-in is theirs.
                since = was.merged_since if was.merged_into == change.user else was.merged_at
                user.account = replace(was, merged_into=change.user, merged_since=since, merged_at=change.at)

        aliases = self.read(change.user)[1].aliases
        known = self._edit(change.user, add_alias)
        if change.at <= known.horizon:  # the user was erased since, and this id with them
            self._erase(change.anonymous, known.horizon, set())
            return
        for dropped in set(aliases) - set(known.account.aliases):
            self._erase(dropped, change.at, {change.user})
        self._edit(change.anonymous, point)
        self.forward(change.anonymous)

    def _erase(self, name: str, at: float, done: set[str]) -> None:
        done.add(name)
        for alias in self.read(name)[1].aliases:
            if alias not in done:
                self._erase(alias, at, done)

        def erase(user: _User) -> None:
            if round(at * 1000) <= round(user.horizon * 1000) and not user.account.aliases:
                return
            records, account = user.profile.records, user.account
            records = records[np.rint(times_of(records) * 1000) > round(at * 1000)]
            headers = Profiles.empty(1).headers
            headers["horizon"] = round(max(at, user.horizon) * 1000)
            user.profile = Profiles(headers, records, np.array([0, len(records)]))
            if account.interests_at <= at:
                account = replace(account, interests=None, interests_at=0.0)
            if account.merged_at <= at:
                account = replace(account, merged_into=None, merged_since=0.0, merged_at=0.0)
            later = tuple(alias for alias in account.aliases if self.read(alias)[1].merged_into == name)
            user.account, user.erased = replace(account, aliases=later), True

        self._edit(name, erase)

    def _edit(self, name: str, change: Callable[[_User], None]) -> _User:
        """Read, change and commit one user, again if anyone else gets in between."""
        shards = self._store.shards
        while True:
            [view] = shards.read({shards.of(name): [name]})
            # Every change to an account also changes the profile's revision, which the commit checks.
            profile, account = profiles_of([view]), Account.unpack(shards.user(name)[1])
            user = _User(profile, account)
            change(user)
            if (
                not user.erased
                and user.account == account
                and np.array_equal(user.profile.records, profile.records)
            ):
                return user
            commit = shards.begin(view)
            if user.erased:
                commit.remove([name], view.profiles)
                commit.remember_erasure(name, int(user.profile.headers["horizon"][0]))
            if len(user.profile.records) or user.account != Account():
                user.profile.headers["written"] = max(
                    profile.headers["written"][0] + 1, int(time.time() * 1e6)
                )
                commit.replace([name], view.profiles, user.profile.pack())
                commit.set_account(name, user.account.pack())
            # Queued even with nothing left: should this process die now, a worker deletes the list.
            commit.queue([name], time.time())
            if self._store.commit([commit])[0]:
                break
        if user.erased:
            self._store.lists.delete_users([name])
        self._store.progress.announce({}, [view.shard])
        return user
