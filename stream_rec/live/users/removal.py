"""Erase a user, or retract some of their events, so that neither comes back when it is read again."""

import numpy as np
from msgspec.structs import replace

from stream_rec.live.users.editing import Ahead, Held, UserEditor
from stream_rec.live.users.logins import Logins
from stream_rec.live.users.stated import stated_after
from stream_rec.schema.windows import Login, Rule
from stream_rec.signals.facts import (
    dated_after,
    joined,
    refused_by,
    with_login,
)
from stream_rec.signals.records import fingerprints_of, millis_of
from stream_rec.store import Store
from stream_rec.store.retractions import MAX_RULES, TooManyRules


class Remover:
    def __init__(self, store: Store, users: UserEditor, logins: Logins) -> None:
        self._store, self._users, self._logins = store, users, logins

    def erase(self, name: str, at: int, ahead: Ahead) -> tuple[int, Ahead]:
        """Erase a user up to a time, and the anonymous ids that nobody else has logged in on since.

        Returns the number of events removed, and the fingerprints of those that were dated later.
        """
        self._logins.cut_circles(name, self._users.read(name).account)
        names, found = [name], {name}
        for one in names:  # which grows, since merges of merges can be any number deep
            for alias in self._users.read(one).account.aliases:
                logins = [login for login in self._users.read(alias).account.logins if login.until <= at]
                if logins and logins[-1].user == one and alias not in found:
                    names.append(alias)
                    found.add(alias)
        removed = 0
        for one in reversed(names):  # the user last, so that a second try finds the rest through them
            count, ahead = self._erase_one(one, at, ahead)
            removed += count
        return removed, ahead

    def _erase_one(self, name: str, at: int, ahead: Ahead) -> tuple[int, Ahead]:
        if self._users.read(name).account.logins:
            self._logins.settle(name)  # what belongs to others must reach them first

        def erase(user: Held) -> None:
            account = stated_after(user.account, at)
            covered = joined(account.erased_ahead, ahead, dated_after(at, user.records))
            user.unwanted = (millis_of(user.records) <= at) | np.isin(fingerprints_of(user.records), covered)
            if account.logins:
                logins = with_login(account.logins, Login(at, None, covered))
                user.account = replace(account, logins=logins)
            else:
                user.account = replace(account, erased_ahead=covered)
            user.horizon = max(user.horizon, at)

        erased = self._users.edit(name, erase)
        self._logins.release_aliases(name)
        self._store.lists.delete_users([name])
        return int(erased.unwanted.sum()), joined(ahead, dated_after(at, erased.records))

    def retract(self, name: str, rule: Rule) -> tuple[int, Ahead]:
        """Returns the number of events removed, and the fingerprints of those that were dated later."""
        completed = [rule]

        def add_rule(user: Held) -> None:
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

        return int(self._users.edit(name, add_rule).unwanted.sum()), completed[0].ahead
