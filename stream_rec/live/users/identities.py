"""Whose events are whose: log-ins that hand an anonymous id's events to a user, erasure, and one user's
retractions. All ids are stored ones, and all times are in ms.

Each step first stores the fact in an account, and then `settle`s the profile to agree with it. So a change
that is cut short is finished when it is applied again, and events that come later meet the same fate.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from stream_rec.ids import origin_of
from stream_rec.live.users.stated import inherited, stated_after, stated_when
from stream_rec.live.writing.adding import Adder
from stream_rec.live.writing.editor import Editor, Opened
from stream_rec.schema.accounts import Account
from stream_rec.schema.windows import Login, Rule
from stream_rec.signals.facts import (
    KEPT,
    RECENT_LOGINS,
    REFUSED,
    dated_after,
    fates_of,
    joined,
    next_user,
    refused_by,
    with_login,
)
from stream_rec.signals.merge import Merged, remove
from stream_rec.signals.records import MAX_RECORDS, fingerprints_of, millis_of
from stream_rec.signals.weights import SignalTable
from stream_rec.store import Store
from stream_rec.store.retractions import MAX_RULES, TooManyRules

MAX_ALIASES = 1000  # past this, the oldest no longer hands on late events; the user keeps those it has

Ahead = tuple[int, ...]


@dataclass
class _User:
    """One user's data while it is edited. Records that are flagged in `unwanted` are taken out."""

    records: np.ndarray
    account: Account
    horizon: int
    unwanted: np.ndarray

    @property
    def erased_until(self) -> int:
        """A full profile has its horizon from trimming, which is no bar to log-ins and statements."""
        return 0 if len(self.records) >= MAX_RECORDS else self.horizon


class Identities:
    def __init__(self, store: Store, editor: Editor, table: SignalTable) -> None:
        self._store, self._editor, self._table = store, editor, table
        self._adder = Adder(editor, table)

    def state(self, name: str, at: float, change: Callable[[Account], Account]) -> None:
        """Change what is stated about a user, as of a time in seconds, unless they were erased since."""

        def edit(user: _User) -> None:
            if at * 1000 >= user.erased_until + 1 or user.account.logins:
                user.account = change(user.account)

        if self._edit(name, edit).account.logins:
            self.settle(name)

    def merge(self, name: str, anonymous: str, at: int, ahead: Ahead) -> Ahead:
        """Returns the fingerprints of the events that were dated after the log-in, and go with it."""
        if self._leads_to(name, anonymous):  # the events would go round in a circle
            return ()
        dropped: list[str] = []

        def add_alias(user: _User) -> None:
            if at > user.erased_until and anonymous not in user.account.aliases:
                aliases = (*user.account.aliases, anonymous)
                dropped[:] = aliases[:-MAX_ALIASES]
                user.account = replace(user.account, aliases=aliases[-MAX_ALIASES:])

        taker = name if at > self._edit(name, add_alias).erased_until else None
        for alias in dropped:
            self._forget_logins(alias, name, at)
            self._release_aliases(alias)

        def add_login(device: _User) -> None:
            logins = device.account.logins
            if not logins and device.erased_until:
                ends = sorted({*device.account.erased_logins, device.horizon})
                logins = tuple(Login(until, None) for until in ends)
            login = Login(at, taker, joined(ahead, dated_after(at, device.records)))
            device.account = replace(device.account, logins=with_login(logins, login), erased_logins=())

        logins = self._edit(anonymous, add_login).account.logins
        self.settle(anonymous)
        if (later := next_user(logins, at)) and not self._leads_to(name, later):
            self._recall(later, anonymous, at, taker)
        return next((login.ahead for login in logins if login.until == at), ahead)

    def erase(self, name: str, at: int, ahead: Ahead) -> tuple[int, Ahead]:
        """Erase a user up to a time, and the anonymous ids that nobody else has logged in on since.

        Returns the number of events removed, and the fingerprints of those that were dated later.
        """
        self._cut_circles(name, self._read(name).account)
        names, found = [name], {name}
        for one in names:  # which grows, since merges of merges can be any number deep
            for alias in self._read(one).account.aliases:
                logins = [login for login in self._read(alias).account.logins if login.until <= at]
                if logins and logins[-1].user == one and alias not in found:
                    names.append(alias)
                    found.add(alias)
        removed = 0
        for one in reversed(names):  # the user last, so that a second try finds the rest through them
            count, ahead = self._erase_one(one, at, ahead)
            removed += count
        return removed, ahead

    def _erase_one(self, name: str, at: int, ahead: Ahead) -> tuple[int, Ahead]:
        if self._read(name).account.logins:
            self.settle(name)  # what belongs to others must reach them first

        def erase(user: _User) -> None:
            account = stated_after(user.account, at)
            covered = joined(account.erased_ahead, ahead, dated_after(at, user.records))
            user.unwanted = (millis_of(user.records) <= at) | np.isin(fingerprints_of(user.records), covered)
            if account.logins:
                logins = with_login(account.logins, Login(at, None, covered))
                user.account = replace(account, logins=logins)
            else:
                user.account = replace(account, erased_ahead=covered)
            user.horizon = max(user.horizon, at)

        erased = self._edit(name, erase)
        self._release_aliases(name)
        self._store.lists.delete_users([name])
        return int(erased.unwanted.sum()), joined(ahead, dated_after(at, erased.records))

    def retract(self, name: str, rule: Rule) -> tuple[int, Ahead]:
        """Returns the number of events removed, and the fingerprints of those that were dated later."""
        completed = [rule]

        def add_rule(user: _User) -> None:
            if rule.at <= user.horizon and not user.account.logins:
                return
            user.unwanted = refused_by([rule], user.records)
            same = [one for one in user.account.rules if replace(one, ahead=rule.ahead) == rule]
            others = tuple(one for one in user.account.rules if one not in same)
            if len(others) >= MAX_RULES:
                raise TooManyRules
            later = dated_after(rule.until, user.records[user.unwanted])
            completed[0] = replace(rule, ahead=joined(*(one.ahead for one in same), rule.ahead, later))
            if same != completed:
                user.account = replace(user.account, rules=(*others, *completed))

        return int(self._edit(name, add_rule).unwanted.sum()), completed[0].ahead

    def settle(self, name: str) -> None:
        """Hand on or remove all that the id's log-ins cover."""
        device = self._read(name)
        if not _has_unsettled(device):
            return
        if self._cut_circles(name, device.account):
            device = self._read(name)
        logins, fates = device.account.logins, fates_of(device.account, device.records)
        if not logins:
            return
        self._hand_on(name, logins, device.records, fates)
        left = stated_after(device.account, logins[-1].until)
        if left != device.account:
            for since, login in zip((0, *(one.until for one in logins)), logins, strict=False):
                self._inherit(login, name, device.account, since)
        moved = fingerprints_of(device.records)[fates != KEPT]

        def clear(user: _User) -> None:
            user.unwanted = np.isin(fingerprints_of(user.records), moved)
            user.account = stated_after(user.account, logins[-1].until)

        self._edit(name, clear, moving=not (fates == REFUSED).any())

    def _hand_on(self, name: str, logins: tuple[Login, ...], records: np.ndarray, fates: np.ndarray) -> None:
        if len(leaving := records[fates >= 0]):
            leaving["origin"] = np.where(leaving["origin"], leaving["origin"], origin_of(name))
            self._adder.adopt([logins[fate].user or "" for fate in fates[fates >= 0].tolist()], leaving, {})

    def _inherit(self, login: Login, name: str, anonymous: Account, since: int) -> None:
        def edit(user: _User) -> None:
            start = max(since, user.erased_until)
            user.account = inherited(user.account, anonymous, origin_of(name), start, login.until)

        anything = stated_after(anonymous, since) != stated_after(anonymous, login.until)
        if login.user and anything and self._edit(login.user, edit).account.logins:
            self.settle(login.user)

    def _recall(self, name: str, anonymous: str, at: int, taker: str | None) -> None:
        """Take from a user the events and statements of an earlier log-in, which was heard of late.

        With no `taker`, whoever logged in then has been erased since, and so they go to nobody.
        """
        account, holder, origin = self._read(anonymous).account, self._read(name), origin_of(anonymous)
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

        def clear(user: _User) -> None:
            user.unwanted = np.isin(fingerprints_of(user.records), fingerprints_of(records[others]))
            user.account = stated_when(user.account, lambda time: time not in times)

        self._edit(name, clear, moving=bool(taker))

    def _release_aliases(self, name: str) -> None:
        """Take an erased user's id out of the log-ins, unless their events go on to yet another user."""
        released, waiting = dict[str, set[str]](), [name]
        for one in waiting:  # which grows: an alias that is left with no log-ins releases its own in turn
            if one not in released and not (user := self._read(one)).account.logins:
                aliases = user.account.aliases
                released[one] = {alias for alias in aliases if self._forget_logins(alias, one, user.horizon)}
                waiting += aliases

        def drop(aliases: set[str], user: _User) -> None:
            kept = tuple(alias for alias in user.account.aliases if alias not in aliases)
            user.account = replace(user.account, aliases=kept)

        for one in reversed(released):
            self._edit(one, partial(drop, released[one]))

    def _forget_logins(self, alias: str, name: str, until: int) -> bool:
        """Erase this user's log-ins on the alias up to a time. Returns whether they have no others there."""

        def forget(device: _User) -> None:
            logins = tuple(
                replace(login, user=None) if login.user == name and login.until <= until else login
                for login in device.account.logins
            )
            device.account = replace(device.account, logins=logins)

        logins = self._edit(alias, forget).account.logins
        self.settle(alias)
        return all(login.user != name for login in logins)

    def _cut_circles(self, name: str, account: Account) -> bool:
        """Drop this id's log-ins of users who hand events on to it in turn. Returns whether there were any.

        Two merges at one moment, or those of format 1, can make a circle, in which nobody would keep them.
        """
        accounts = self._store.shards.accounts({login.user for login in account.logins if login.user})
        merged = (user for user, packed in accounts.items() if Account.unpack(packed).logins)
        circling = {user for user in merged if self._leads_to(user, name)}

        def cut(user: _User) -> None:
            logins = tuple(login for login in user.account.logins if login.user not in circling)
            user.account = replace(user.account, logins=logins)

        if circling:
            self._edit(name, cut)
        return bool(circling)

    def _leads_to(self, name: str, other: str) -> bool:
        """Whether one id is the other, or hands events on to it in any number of steps."""
        seen, waiting = set[str](), {name}
        while waiting and other not in waiting:
            seen |= waiting
            accounts = map(Account.unpack, self._store.shards.accounts(waiting).values())
            waiting = {login.user for account in accounts for login in account.logins if login.user} - seen
        return bool(waiting)

    def _read(self, name: str) -> _User:
        return _user_of(self._editor.open({self._store.shards.of(name): [name]}, all_accounts=True))

    def _edit(self, name: str, edit: Callable[[_User], None], moving: bool = False) -> _User:
        """Read, change and commit one user. Returns them as edited, with the records that they had before."""
        users = []

        def change(opened: Opened) -> Merged:
            users.append(user := _user_of(opened))
            edit(user)
            _fold_erased_logins(user)
            headers = opened.profiles.headers
            if user.horizon != headers["horizon"][0]:
                headers["horizon"] = user.horizon
                opened.edited.add(0)
            opened.set_account(0, user.account)
            opened.removing, opened.moving = bool(user.unwanted.any()), moving
            return remove(opened.profiles, user.unwanted, self._table)

        self._editor.edit([name], change)
        return users[-1]


def _user_of(opened: Opened) -> _User:
    records, horizon = opened.profiles.records, int(opened.profiles.headers["horizon"][0])
    return _User(records, opened.accounts[0], horizon, np.zeros(len(records), bool))


def _has_unsettled(user: _User) -> bool:
    """Whether the id still holds events or statements that its log-ins cover."""
    account = user.account
    return bool(account.logins) and (
        stated_after(account, account.logins[-1].until) != account
        or bool((fates_of(account, user.records) != KEPT).any())
    )


def _fold_erased_logins(user: _User) -> None:
    """Once no log-in names a user, the horizon does their work, and that of the rules which it covers."""
    account = user.account
    if any(login.user for login in account.logins):
        return
    if account.logins:
        user.unwanted |= fates_of(account, user.records) != KEPT
        user.horizon = max(user.horizon, account.logins[-1].until)
        ends = tuple(login.until for login in account.logins[-RECENT_LOGINS:])
        account = replace(stated_after(account, user.horizon), erased_logins=ends)
    covered = [rule for rule in account.rules if rule.at <= user.horizon]
    ahead = joined(
        account.erased_ahead, *(one.ahead for one in account.logins), *(one.ahead for one in covered)
    )
    rules = tuple(rule for rule in account.rules if rule.at > user.horizon)
    user.account = replace(account, logins=(), rules=rules, erased_ahead=ahead)
