"""Rank every cached list again, after a change that makes all of them wrong."""

import secrets
from collections.abc import Callable, Iterator
from typing import Any

from stream_rec.engine.feeds.feed import Feeds
from stream_rec.live.agreement import behind
from stream_rec.live.follower import Follower
from stream_rec.live.pacing import Every
from stream_rec.settings import Settings
from stream_rec.store import Store
from stream_rec.store.snapshots import COUNTS, recount_of

_REQUESTED, _DONE = "reranking-requested", "reranking-done"
_CHECK_SECONDS = 0.5
SEEDED_BATCH = 48


def request_reranking(store: Store) -> None:
    """A change of the settings needs no request."""
    store.set_note(_REQUESTED, secrets.token_hex(8))


def rank_again(
    store: Store, feeds: Feeds, keys: list[str], write_seeded: Callable[[list[str]], None]
) -> Iterator[bool]:
    """Queue the users whose lists these are, and rewrite the items' lists a few at each step."""
    owners: dict[bool, set[str]] = {False: set(), True: set()}
    for name, owner in map(store.keys.read_list_key, keys):
        if owner and name in feeds.shared:
            owners[feeds.shared[name].seeded].add(owner)
    store.queue.add(owners[False])
    yield True
    item_ids = list(owners[True])
    for start in range(0, len(item_ids), SEEDED_BATCH):
        write_seeded(item_ids[start : start + SEEDED_BATCH])
        yield True


def _delete_orphans(store: Store, feeds: Feeds, keys: list[str]) -> list[str]:
    """Delete the lists of feeds that are no longer cached, or no longer for such owners. Returns the rest."""
    named = [key for key in keys if key.startswith(store.keys.feeds_prefix)]
    orphans = set()
    for key, cached in zip(named, store.lists.read(named), strict=True):
        name, owner = store.keys.read_list_key(key)
        feed = feeds.shared.get(name)
        if not (feed and feed.cached) or (owner and cached and feed.seeded != (cached.source == "similar")):
            orphans.add(key)
    store.lists.delete(list(orphans))
    return [key for key in keys if key not in orphans]


class Reranking:
    """For the one rank worker that does the upkeep. A pass that is cut short starts again.

    `write_seeded` rewrites the lists of a few items.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        follower: Follower,
        write_seeded: Callable[[list[str]], None],
    ) -> None:
        self._settings, self._store, self._follower = settings, store, follower
        self._write_seeded = write_seeded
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
            feeds = self._follower.feeds
            yield from rank_again(store, feeds, _delete_orphans(store, feeds, keys), self._write_seeded)
        store.set_note(_DONE, wanted)
