"""Log-ins, which hand an anonymous id's events and statements to a user.

Each step first stores the fact in an account, and then `settle`s the profile to agree with it. So a change
that is cut short is finished when it is applied again, and events that come later meet the same fate.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec.structs import replace

from stream_rec.ids import origin_of
from stream_rec.live.users.editing import Ahead, Held, UserEditor
from stream_rec.live.users.stated import inherited, stated_after, stated_when
from stream_rec.live.writing.adding import Adder
from stream_rec.schema.accounts import Account
from stream_rec.schema.windows import Login
from stream_rec.signals.facts import (
    KEPT,
    REFUSED,
    dated_after,
    fates_of,
    joined,
    next_user,
    with_login,
)
from stream_rec.signals.records import fingerprints_of
from stream_rec.store import Store

MAX_ALIASES = 1000  # past this, the oldest no longer hands on late events; the user keeps those it has


class Logins:
    def __init__(self, store: Store, users: UserEditor, adder: Adder) -> None:
        self._store, self._users, self._adder = store, users, adder

    def state(self, name: str, at: float, change: Callable[[Account], Account]) -> None:
        """Change what is stated about a user, as of a time in seconds, unless they were erased since."""

        def edit(user: Held) -> None:
            if at * 1000 >= user.erased_until + 1 or user.account.logins:
                user.account = change(user.account)

        if self._users.edit(name, edit).account.logins:
            self.settle(name)

    def merge(self, name: str, anonymous: str, at: int, ahead: Ahead) -> Ahead:
        """Returns the fingerprints of the events that were dated after the log-in, and go with it."""
        if self._leads_to(name, anonymous):  # the events would go round in a circle
            return ()
        dropped: list[str] = []

        def add_alias(user: Held) -> None:
            if at > user.erased_until and anonymous not in user.account.aliases:
                aliases = (*user.account.aliases, anonymous)
                dropped[:] = aliases[:-MAX_ALIASES]
                user.account = replace(user.account, aliases=aliases[-MAX_ALIASES:])

        taker = name if at > self._users.edit(name, add_alias).erased_until else None
        for alias in dropped:
            self._forget_logins(alias, name, at)
            self.release_aliases(alias)

        def add_login(device: Held) -> None:
            logins = device.account.logins
            if not logins and device.erased_until:
                ends = sorted({*device.account.erased_logins, device.horizon})
                logins = tuple(Login(until, None) for until in ends)
            login = Login(at, taker, joined(ahead, dated_after(at, device.records)))
            device.account = replace(device.account, logins=with_login(logins, login), erased_logins=())

        logins = self._users.edit(anonymous, add_login).account.logins
        self.settle(anonymous)
        if (later := next_user(logins, at)) and not self._leads_to(name, later):
            self._recall(later, anonymous, at, taker)
        return next((login.ahead for login in logins if login.until == at), ahead)

    def settle(self, name: str) -> None:
        """Hand on or remove all that the id's log-ins cover."""
        device = self._users.read(name)
        if not _has_unsettled(device):
            return
        if self.cut_circles(name, device.account):
            device = self._users.read(name)
        logins, fates = device.account.logins, fates_of(device.account, device.records)
        if not logins:
            return
        self._hand_on(name, logins, device.records, fates)
        left = stated_after(device.account, logins[-1].until)
        if left != device.account:
            for since, login in zip((0, *(one.until for one in logins)), logins, strict=False):
                self._inherit(login, name, device.account, since)
        moved = fingerprints_of(device.records)[fates != KEPT]

        def clear(user: Held) -> None:
            user.unwanted = np.isin(fingerprints_of(user.records), moved)
            user.account = stated_after(user.account, logins[-1].until)

        self._users.edit(name, clear, moving=not (fates == REFUSED).any())

    def _hand_on(self, name: str, logins: tuple[Login, ...], records: np.ndarray, fates: np.ndarray) -> None:
        if len(leaving := records[fates >= 0]):
            leaving["origin"] = np.where(leaving["origin"], leaving["origin"], origin_of(name))
            self._adder.adopt([logins[fate].user or "" for fate in fates[fates >= 0].tolist()], leaving, {})

    def _inherit(self, login: Login, name: str, anonymous: Account, since: int) -> None:
        def edit(user: Held) -> None:
            start = max(since, user.erased_until)
            user.account = inherited(user.account, anonymous, origin_of(name), start, login.until)

        anything = stated_after(anonymous, since) != stated_after(anonymous, login.until)
        if login.user and anything and self._users.edit(login.user, edit).account.logins:
            self.settle(login.user)

    def _recall(self, name: str, anonymous: str, at: int, taker: str | None) -> None:
        """Take from a user the events and statements of an earlier log-in, which was heard of late.

        With no `taker`, whoever logged in then has been erased since, and so they go to nobody.
        """
        account, holder, origin = (
            self._users.read(anonymous).account,
            self._users.read(name),
            origin_of(anonymous),
        )
        records, logins = holder.records[holder.records["origin"] == origin], account.logins
        since = max((login.until for login in logins if login.until < at), default=0)
        origins = holder.account.inherited
        times = {time for time in origins if origins[time] == origin and since + 1 <= time * 1000 < at + 1}
        if not taker:  # an erased log-in has no number among the fates, so it is given a user to find it by
            logins = tuple(replace(login, user=login.user or anonymous) for login in logins)
        fates = fates_of(replace(account, rules=(), logins=logins), records)
        others = np.isin(fates, [number for number, login in enumerate(logins) if login.until == at])
        if taker:
            self._hand_on(anonymous, logins, records[others], fates[others])
            self._inherit(Login(at, taker), anonymous, stated_when(holder.account, times.__contains__), since)

        def clear(user: Held) -> None:
            user.unwanted = np.isin(fingerprints_of(user.records), fingerprints_of(records[others]))
            user.account = stated_when(user.account, lambda time: time not in times)

        self._users.edit(name, clear, moving=bool(taker))

    def release_aliases(self, name: str) -> None:
        """Take an erased user's id out of the log-ins, unless their events go on to yet another user."""
        released, waiting = dict[str, set[str]](), [name]
        for one in waiting:  # which grows: an alias that is left with no log-ins releases its own in turn
            if one not in released and not (user := self._users.read(one)).account.logins:
                aliases = user.account.aliases
                released[one] = {alias for alias in aliases if self._forget_logins(alias, one, user.horizon)}
                waiting += aliases

        def drop(aliases: set[str], user: Held) -> None:
            kept = tuple(alias for alias in user.account.aliases if alias not in aliases)
            user.account = replace(user.account, aliases=kept)

        for one in reversed(released):
            self._users.edit(one, partial(drop, released[one]))

    def _forget_logins(self, alias: str, name: str, until: int) -> bool:
        """Erase this user's log-ins on the alias up to a time. Returns whether they have no others there."""

        def forget(device: Held) -> None:
            logins = tuple(
                replace(login, user=None) if login.user == name and login.until <= until else login
                for login in device.account.logins
            )
            device.account = replace(device.account, logins=logins)

        logins = self._users.edit(alias, forget).account.logins
        self.settle(alias)
        return all(login.user != name for login in logins)

    def cut_circles(self, name: str, account: Account) -> bool:
        """Drop this id's log-ins of users who hand events on to it in turn. Returns whether there were any.

        Two merges at one moment, or those of format 1, can make a circle, in which nobody would keep them.
        """
        accounts = self._store.shards.accounts({login.user for login in account.logins if login.user})
        merged = (user for user, packed in accounts.items() if Account.unpack(packed).logins)
        circling = {user for user in merged if self._leads_to(user, name)}

        def cut(user: Held) -> None:
            logins = tuple(login for login in user.account.logins if login.user not in circling)
            user.account = replace(user.account, logins=logins)

        if circling:
            self._users.edit(name, cut)
        return bool(circling)

    def _leads_to(self, name: str, other: str) -> bool:
        """Whether one id is the other, or hands events on to it in any number of steps."""
        seen, waiting = set[str](), {name}
        while waiting and other not in waiting:
            seen |= waiting
            accounts = map(Account.unpack, self._store.shards.accounts(waiting).values())
            waiting = {login.user for account in accounts for login in account.logins if login.user} - seen
        return bool(waiting)


def _has_unsettled(user: Held) -> bool:
    """Whether the id still holds events or statements that its log-ins cover."""
    account = user.account
    return bool(account.logins) and (
        stated_after(account, account.logins[-1].until) != account
        or bool((fates_of(account, user.records) != KEPT).any())
    )
