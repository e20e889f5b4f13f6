"""Rank every cached list again, after a change that makes all of them wrong."""

import secrets
from collections.abc import Callable, Iterator
from typing import Any

from stream_rec.live.agreement import behind
from stream_rec.live.follower import Follower
from stream_rec.live.pacing import Every
from stream_rec.settings import Settings
from stream_rec.store import Store
from stream_rec.store.snapshots import COUNTS, recount_of

_REQUESTED, _DONE = "reranking-requested", "reranking-done"
_CHECK_SECONDS = 0.5
SIMILAR_BATCH = 24


def request_reranking(store: Store) -> None:
    """A change of the settings needs no request."""
    store.set_note(_REQUESTED, secrets.token_hex(8))


def rank_again(store: Store, keys: list[str], write_similar: Callable[[list[str]], None]) -> Iterator[bool]:
    """Queue the users' lists among these keys, and rewrite the similar lists a few at each step."""
    store.queue.add(store.keys.users.owners(keys))
    yield True
    item_ids = store.keys.similar.owners(keys)
    for start in range(0, len(item_ids), SIMILAR_BATCH):
        write_similar(item_ids[start : start + SIMILAR_BATCH])
        yield True


class Reranking:
    """For the one rank worker that does the upkeep. A pass that is cut short starts again.

    `write_similar` rewrites the similar lists of a few items.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        follower: Follower,
        write_similar: Callable[[list[str]], None],
    ) -> None:
        self._settings, self._store, self._follower = settings, store, follower
        self._write_similar = write_similar
        self._check = Every(_CHECK_SECONDS)
        self._pass: Iterator[bool] | None = None

    def work(self) -> bool:
        """Do a few milliseconds of it. Returns whether there is more."""
        steps, self._pass = self._pass or self._begin(), None
        if steps and next(steps, False):
            self._pass = steps
        return self._pass is not None

    def _begin(self) -> Iterator[bool] | None:
        if not self._check.due():
            return None
        store, digest = self._store, self._follower.lists_digest
        wanted, done = [digest, store.note(_REQUESTED)], store.note(_DONE)
        if done is None:
            store.set_note(_DONE, done := [digest, None])
        if done == wanted:
            return None
        # A worker that is still on the old model, counts or settings would write the old lists back.
        model, recount = store.models.live_version(), recount_of(store.snapshots.manifest(COUNTS))
        if (self._follower.engine.model.version, self._follower.recount) != (model, recount):
            return None
        late = behind(self._settings, store, model=model, lists=digest, recount=recount)
        return None if late else self._steps(wanted)

    def _steps(self, wanted: list[Any]) -> Iterator[bool]:
        store = self._store
        store.set_note(_DONE, [])  # so that a change back to the old settings finds work to do too
        for keys in store.lists.scan():
            yield from rank_again(store, keys, self._write_similar)
        store.set_note(_DONE, wanted)
