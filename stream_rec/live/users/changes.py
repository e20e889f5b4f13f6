"""Apply the changes to users that are not events: stated facts, merges, erasure and retraction.

Each is a fact with a time, and may be applied any number of times, before or after the events that it
covers. They are applied at once and also published to the users topic, so that a rebuild has them too.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_rec.live.reranking import request_reranking
from stream_rec.live.users.editing import UserEditor
from stream_rec.live.users.logins import Logins
from stream_rec.live.users.removal import Remover
from stream_rec.live.users.retraction import OnSearched, Retractor, millis_at, rule_of
from stream_rec.live.users.stated import with_attributes, with_interests
from stream_rec.live.writing.adding import Adder
from stream_rec.live.writing.editor import Editor
from stream_rec.schema.accounts import Account
from stream_rec.schema.changes import Erase, Merge, Retract, SetAttributes, UserChange, with_stored_ids
from stream_rec.settings import Settings
from stream_rec.signals.records import Profiles, times_of
from stream_rec.signals.weights import SignalTable
from stream_rec.store import Store

# Once this share of all events has been taken back, the counts and the model are made afresh.
_FRESH_START_SHARE = 0.002


class Applied(NamedTuple):
    change: UserChange  # to publish: with `ahead` filled in
    removed: int  # events


class Users:
    """Thread-safe. Changes name users by their real ids, and `read` and `settle` by their stored ones."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._table = SignalTable.of(settings.signals)

    def read(self, user: str) -> tuple[Profiles, Account]:
        profile, account = self._store.shards.user(user)
        return Profiles.unpack([profile]), Account.unpack(account)

    def now_for(self, user_id: str) -> float:
        """A time for a change that is to cover all that this id has sent, whichever clock timed that."""
        profile = Profiles.unpack_whole([self._store.shards.user(self._settings.stored_id(user_id))[0]])
        return float(np.max(times_of(profile.records) + 0.0005, initial=time.time()))

    def apply(self, change: UserChange, on_progress: OnSearched = lambda done: None) -> Applied:
        """Raises BadRecord for attributes past their limits, and TooManyRules."""
        stored = with_stored_ids(change, self._settings.stored_id)
        (logins, remover), removed = self._writers(), 0
        ahead: Any
        if isinstance(stored, Merge):
            ahead = logins.merge(stored.user, stored.anonymous, millis_at(stored.at), stored.ahead)
        elif isinstance(stored, Erase):
            removed, ahead = remover.erase(stored.user, millis_at(stored.at), stored.ahead)
        elif isinstance(stored, Retract) and stored.user:
            removed, ahead = remover.retract(stored.user, rule_of(stored))
        elif isinstance(stored, Retract):
            removed, ahead = Retractor(self._store, self._table).retract(rule_of(stored), on_progress)
        else:
            logins.state(stored.user, stored.at, _stating(stored))
            return Applied(change, 0)
        if removed:
            self._note_removed(removed, by_retraction=isinstance(stored, Retract), wide=not stored.user)
        return Applied(replace(change, ahead=ahead), removed)

    def count(self, change: Retract, on_progress: OnSearched = lambda done: None) -> int:
        """How many events the retraction would take back."""
        user, retractor = (
            change.user and self._settings.stored_id(change.user),
            Retractor(self._store, self._table),
        )
        return retractor.count(rule_of(change), user, on_progress)

    def settle(self, anonymous: str) -> None:
        """Finish handing a merged id's events to their users, should that have been cut short."""
        self._writers()[0].settle(anonymous)

    def _writers(self) -> tuple[Logins, Remover]:
        """New ones for each change, since an editor is not thread-safe."""
        editor = Editor(self._store)
        users = UserEditor(self._store, editor, self._table)
        logins = Logins(self._store, users, Adder(editor, self._table))
        return logins, Remover(self._store, users, logins)

    def _note_removed(self, events: int, by_retraction: bool, wide: bool) -> None:
        """The deltas have taken the events out of the counts, but not out of what those pushed aside, nor
        out of the model that the next fit would start from."""
        store = self._store
        store.count({"retracted" if by_retraction else "erased": events})
        if wide or store.recounts.note_taken_back(events) >= _FRESH_START_SHARE * store.counters()["applied"]:
            store.recounts.request()
            request_reranking(store)
            if store.models.live_version():
                store.models.request_reset()


def _stating(change: Any) -> Callable[[Account], Account]:
    if isinstance(change, SetAttributes):
        stated = {name: (change.at, value) for name, value in change.attributes.items()}
        return lambda account: with_attributes(account, stated)
    return lambda account: with_interests(account, change.interests, change.at)
