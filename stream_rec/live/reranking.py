"""Rank every cached list again, after a change that makes all of them wrong."""

import secrets
from collections.abc import Callable, Iterator
from typing import Any

from stream_rec.live.agreement import behind
from stream_rec.live.follower import Follower
from stream_rec.live.pacing import Every
from stream_rec.settings import Settings
from stream_rec.store import Store

_REQUESTED, _DONE = "reranking-requested", "reranking-done"
_CHECK_SECONDS = 0.5


def request_reranking(store: Store) -> None:
    """A change of the settings needs no request."""
    store.set_note(_REQUESTED, secrets.token_hex(8))


class Reranking:
    """For the one rank worker that does the upkeep. A pass that is cut short starts again.

    `write_similar` rewrites the similar lists of at most `batch` items.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        follower: Follower,
        write_similar: Callable[[list[str]], None],
        batch: int,
    ) -> None:
        self._settings, self._store, self._follower = settings, store, follower
        self._write_similar, self._batch = write_similar, batch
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
        # A worker that is still on the old model or settings would write the old lists back.
        model = store.models.live_version()
        if self._follower.engine.model.version != model:
            return None
        return None if behind(self._settings, store, model=model, lists=digest) else self._steps(wanted)

    def _steps(self, wanted: list[Any]) -> Iterator[bool]:
        store = self._store
        store.set_note(_DONE, [])  # so that a change back to the old settings finds work to do too
        for keys in store.lists.scan():
            store.queue.add(_named_after(store.keys.user_prefix, keys))
            yield True
            item_ids = _named_after(store.keys.similar_prefix, keys)
            for start in range(0, len(item_ids), self._batch):
                self._write_similar(item_ids[start : start + self._batch])
                yield True
        store.set_note(_DONE, wanted)


def _named_after(prefix: str, keys: list[str]) -> list[str]:
    return [key.removeprefix(prefix) for key in keys if key.startswith(prefix)]
