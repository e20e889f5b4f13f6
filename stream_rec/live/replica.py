"""What lists are ranked from: a checkpoint, the deltas after it, the catalogue and the model."""

import logging
import os
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache

from stream_rec.engine.engine import Engine
from stream_rec.engine.feeds.feed import Feeds
from stream_rec.engine.ranking.model import Model
from stream_rec.ids import item_key
from stream_rec.live.catalogue import read_items, scan_items
from stream_rec.live.edits import Edits, mark_of
from stream_rec.settings import Settings
from stream_rec.signals.entries import decode_deltas
from stream_rec.store import Store
from stream_rec.store.journals import Page, Position
from stream_rec.store.snapshots import COUNTS, MODEL, recount_of

log = logging.getLogger(__name__)

_PAGE_ENTRIES = 8
_ROUNDS = 16  # pages read in one `sync`, so that a flood of deltas cannot keep its caller from ranking
_MODEL_PATIENCE_SECONDS = 0.002


@cache
def _model_reader(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork inherits no threads."""
    return ThreadPoolExecutor(1, "model")


def _read_model(store: Store) -> tuple[str | None, Model]:
    loaded = store.snapshots.load(MODEL)
    model = Model.from_arrays(loaded[1]) if loaded else Model()
    return loaded[0].token if loaded else None, model


class Gap(Exception):
    """Redis no longer has what follows this copy: entries were trimmed, or Redis went back."""


class Replica:
    """Making one loads it, which takes as long as the state is large. Not thread-safe."""

    def __init__(self, settings: Settings, store: Store, feeds: Feeds, counts_only: bool) -> None:
        self._store, self._feeds, self._counts_only = store, feeds, counts_only
        self.max_items = settings.limits.max_items
        self.changes = 0
        self._model_token: str | None = None
        self._next_model: Future[tuple[str | None, Model]] | None = None
        while not self._load(settings):
            pass

    def sync(self, shards: Iterable[int] | None) -> bool:
        """As `Follower.sync`, but raises Gap."""
        wanted = list(range(len(self.positions)) if shards is None else shards)
        for turn in range(_ROUNDS):
            pages = self._read(wanted, verify=shards is None and turn == 0)
            if any(page.broken for page in pages):
                raise Gap
            wanted = self._take(wanted, pages)
            if not any(page.full for page in pages):
                break
        if shards is None:
            self._sync_model(_MODEL_PATIENCE_SECONDS)
        return not any(page.full for page in pages)

    @property
    def catalogue_mark(self) -> int:
        """The engine reflects every edit up to this one, and perhaps later ones."""
        return mark_of(self._catalogue_position.id)

    def _latest_mark(self) -> int:
        """No entry that has been read so far is from a later edit."""
        return mark_of(self._store.journals.ends([self._store.keys.catalogue])[0].id)

    def _sync_model(self, patience: float | None) -> None:
        """A large model takes long to read, so it is read in a thread and taken up by a later call."""
        if self._counts_only:
            return
        if self._next_model is None:
            manifest = self._store.snapshots.manifest(MODEL)
            if (manifest and manifest.token) == self._model_token:
                return
            self._next_model = _model_reader(os.getpid()).submit(_read_model, self._store)
        if wait([self._next_model], patience).done:
            arrived, self._next_model = self._next_model, None
            self._model_token, model = arrived.result()
            self.engine.use(model)
            self.changes += 1

    def _load(self, settings: Settings) -> bool:
        """False if what it needed was replaced or trimmed meanwhile."""
        self.engine = Engine(settings)
        checkpoint, arrays = self._store.snapshots.load(COUNTS) or (None, None)
        self.recount = recount_of(checkpoint)
        self.positions = [Position()] * len(self._store.shards)
        if checkpoint and arrays:
            self.positions = [Position(*position) for position in checkpoint.details["positions"]]
            self.engine.load_counts(arrays)
        del arrays
        [self._catalogue_position] = self._store.journals.ends([self._store.keys.catalogue])
        self.blocks = self._store.catalogue.blocks()
        for items in () if self._counts_only else scan_items(self._store):
            self.engine.update_catalogue(items)
        self.edits = Edits(self._feeds, self._latest_mark())

        wanted, verify = list(range(len(self.positions))), True
        while wanted:
            pages = self._read(wanted, verify)
            if any(page.broken for page in pages):
                if self._store.snapshots.manifest(COUNTS) != checkpoint or not verify:
                    return False
                log.warning("The checkpoint and the deltas do not meet, so the trainer will recount.")
                if self._store.recounts.requested() == self.recount:
                    self._store.recounts.request()
            wanted, verify = self._take(wanted, pages), False
        self._sync_model(None)
        if not self._counts_only:
            self.engine.prepare(
                feed for variant in self._feeds.variants for feed in self._feeds.of(variant).values()
            )
        return True

    def _read(self, shards: list[int], verify: bool) -> list[Page]:
        """A page for each shard, then the catalogue's."""
        wanted = [(self._store.ledgers[shard], self.positions[shard]) for shard in shards]
        if not self._counts_only:
            wanted.append((self._store.keys.catalogue, self._catalogue_position))
        return self._store.journals.read(wanted, _PAGE_ENTRIES, verify)

    def _take(self, shards: list[int], pages: list[Page]) -> list[int]:
        """Apply pages. Returns the shards that have more."""
        for page in pages[len(shards) :]:
            if page.entries:
                self._take_edits([self._store.catalogue.read_change(entry) for entry in page.entries])
            self._catalogue_position = page.end
        if entries := [entry for page in pages[: len(shards)] for entry in page.entries]:
            self.engine.fold(decode_deltas(entries))
            self.changes += 1
        for shard, page in zip(shards, pages, strict=False):
            self.positions[shard] = page.end
        return [shard for shard, page in zip(shards, pages, strict=False) if page.full]

    def _take_edits(self, changes: list[tuple[list[str], str | None]]) -> None:
        item_ids = list(dict.fromkeys(item_id for changed, _ in changes for item_id in changed))
        found, entries = read_items(self._store, item_ids), self.engine.catalogue.entries
        before = [entries.get(item_key(item_id)) for item_id in item_ids]
        self.edits.note(zip(before, found, strict=True), self._latest_mark())
        purged = [item_id for item_id, item in zip(item_ids, found, strict=True) if item is None]
        self.engine.update_catalogue(filter(None, found), purged)
        self.changes += 1
        self.blocks = next((blocks for _, blocks in reversed(changes) if blocks), self.blocks)
