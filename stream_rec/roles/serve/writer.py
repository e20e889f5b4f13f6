"""Events, catalogue edits and changes to users, on their way to Kafka."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.publisher import NotApplied, Publisher
from stream_rec.live.users.changes import Users
from stream_rec.live.users.retraction import OnSearched
from stream_rec.roles.serve.answers import Receipt
from stream_rec.roles.serve.records import Checked, EventChecker, Statement, check_items, ignored
from stream_rec.roles.serve.retractions import RetractRequest
from stream_rec.schema.changes import Erase, Merge, SetAttributes, SetInterests, UserChange
from stream_rec.settings import Settings
from stream_rec.store import Store

_IDS_AT_ONCE = 1000


class Writer:
    """Thread-safe, and every call blocks. Any may raise what `Publisher.publish` does.

    `settle` is given the stored ids whose profiles a call has changed, once Redis has the change.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        settle: Callable[[Sequence[str]], None] = lambda users: None,
        patience: float | None = None,
    ) -> None:
        self._settings, self._store, self._settle = settings, store, settle
        self._publisher = Publisher(settings, store, patience)
        self._checker = EventChecker(settings)
        self._users = Users(settings, store)

    def events(self, objects: Sequence[Any], wait: bool) -> Receipt:
        checked = self._checker.check(objects)
        self._publisher.publish(self._settings.topics.events, checked.records, wait)
        if wait:
            self._settle([self._settings.stored_id(user) for user in set(checked.ids.values())])
        return _receipt(checked, {})

    def items(
        self, objects: Iterable[Any], wait: bool, on_progress: Callable[[int], None] | None = None
    ) -> Receipt:
        """Only with `wait` can the receipt tell of items for which the catalogue had no room."""
        checked = check_items(objects)
        self._publisher.publish(self._settings.topics.items, checked.records, wait, on_progress)
        return _receipt(checked, self._without_room(checked.ids) if wait else {})

    def state(self, user_id: str, statement: Statement) -> None:
        """Raises BadRecord, with nothing changed, if the user's attributes would pass their limits."""
        changes = statement.attributes
        if changes is None:
            changes = dict.fromkeys(self._users.read(self._settings.stored_id(user_id))[1].attributes)
        if changes:
            self._change(SetAttributes(user_id, time.time(), changes))
        if statement.interests is not None:
            self._change(SetInterests(user_id, time.time(), statement.interests))

    def merge(self, user_id: str, anonymous_id: str) -> None:
        self._change(Merge(user_id, self._users.now_for(anonymous_id), anonymous_id))

    def erase(self, user_id: str) -> None:
        self._change(Erase(user_id, self._users.now_for(user_id)))

    def retract(self, request: RetractRequest, on_progress: OnSearched = lambda done: None) -> int:
        """Returns how many events were taken back, or in a dry run would be. Raises BadRecord."""
        at = self._users.now_for(request.user_id) if request.user_id else time.time()
        change = request.change(self._settings, at)
        return (
            self._users.count(change, on_progress) if request.dry_run else self._change(change, on_progress)
        )

    def _change(self, change: UserChange, on_progress: OnSearched = lambda done: None) -> int:
        """Returns the number of events that it removed."""
        change, removed = self._users.apply(change, on_progress)
        users = [change.user, change.anonymous] if isinstance(change, Merge) else [change.user]
        try:
            self._publisher.publish(self._settings.topics.users, [change.record()], wait=False)
        except (KafkaUnavailable, NotApplied) as error:
            raise NotApplied(
                f"Redis has the change, but repeat it so that a rebuild has it too. {error}"
            ) from None
        finally:
            self._settle([self._settings.stored_id(user) for user in users if user])
        return removed

    def _without_room(self, ids: dict[int, str]) -> dict[int, str]:
        capacity = self._settings.limits.max_items
        if self._store.catalogue.size() < capacity:
            return {}
        positions, reasons = list(ids), {}
        for start in range(0, len(positions), _IDS_AT_ONCE):
            piece = positions[start : start + _IDS_AT_ONCE]
            for position, stored in zip(
                piece, self._store.catalogue.read([ids[at] for at in piece]), strict=True
            ):
                if stored is None:
                    reasons[position] = f"the catalogue is full: limits.max_items is {capacity:,}"
        return reasons


def _receipt(checked: Checked, refused: dict[int, str]) -> Receipt:
    reasons = {rejection.position: rejection.reason for rejection in checked.rejections} | refused
    receipt: Receipt = {
        "accepted": len(checked.ids) - len(refused),
        "rejected": [{"index": index, "reason": reasons[index]} for index in sorted(reasons)],
    }
    if checked.dropped:
        receipt["ignored"] = ignored(checked.dropped)
    return receipt
