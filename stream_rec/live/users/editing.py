"""Read, change and commit one user at a time. All ids are stored ones, and all times are in ms."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from stream_rec.live.users.stated import stated_after
from stream_rec.live.writing.editor import Editor, Opened
from stream_rec.schema.accounts import Account
from stream_rec.signals.facts import (
    KEPT,
    RECENT_LOGINS,
    fates_of,
    joined,
)
from stream_rec.signals.merge import Merged, remove
from stream_rec.signals.records import MAX_RECORDS
from stream_rec.signals.weights import SignalTable
from stream_rec.store import Store

Ahead = tuple[int, ...]  # the fingerprints of events that a change covers, although they are dated after it


@dataclass
class Held:
    """One user's data while it is edited. Records that are flagged in `unwanted` are taken out."""

    records: np.ndarray
    account: Account
    horizon: int
    unwanted: np.ndarray

    @property
    def erased_until(self) -> int:
        """A full profile has its horizon from trimming, which is no bar to log-ins and statements."""
        return 0 if len(self.records) >= MAX_RECORDS else self.horizon


class UserEditor:
    def __init__(self, store: Store, editor: Editor, table: SignalTable) -> None:
        self._store, self._editor, self._table = store, editor, table

    def read(self, name: str) -> Held:
        return _user_of(self._editor.open({self._store.shards.of(name): [name]}, all_accounts=True))

    def edit(self, name: str, edit: Callable[[Held], None], moving: bool = False) -> Held:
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


def _user_of(opened: Opened) -> Held:
    records, horizon = opened.profiles.records, int(opened.profiles.headers["horizon"][0])
    return Held(records, opened.accounts[0], horizon, np.zeros(len(records), bool))


def _fold_erased_logins(user: Held) -> None:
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
