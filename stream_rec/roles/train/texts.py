"""Keeping the catalogue's `text_vector`s in line with `training.text_model`.

It is done here and not in ingest, where a large catalogue would hold up events for many minutes.
"""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from stream_rec.live.catalogue import read_items, scan_items
from stream_rec.schema.items import Item
from stream_rec.sources.sentences import SentenceModel
from stream_rec.store import Store, Unavailable
from stream_rec.store.journals import Position

# Between two writes. Each makes ingest start over a change to the catalogue that it has begun.
TURN_SECONDS = 1.0
_RETRY_SECONDS = 60
_STEP_ITEMS, _TURN_ITEMS = 64, 1024
_JOURNAL_PAGE = 100


class TextEmbedder:
    """Embeds what the model of this name has not, the latest changes first. With none it clears vectors."""

    def __init__(self, name: str | None, store: Store) -> None:
        """Raises StreamRecError if the model cannot be used."""
        self._store, self._model = store, SentenceModel(name) if name else None
        self._waiting: OrderedDict[str, None] = OrderedDict()  # ids, of which the last is the next
        self._position: Position | None = None

    def turn(self) -> bool:
        """Work for about TURN_SECONDS, and store the result. Returns whether items are still waiting."""
        self._look()
        deadline, done = time.monotonic() + TURN_SECONDS, list[Item]()
        try:
            while self._waiting and len(done) < _TURN_ITEMS and time.monotonic() < deadline:
                item_ids = [self._waiting.popitem()[0] for _ in range(min(_STEP_ITEMS, len(self._waiting)))]
                due = [item for item in read_items(self._store, item_ids) if item and self._is_due(item)]
                done += self._model.embedded(due) if self._model else [Item(item.item_id) for item in due]
            while done and not self._write(done):
                pass
        except Unavailable:
            self._position = None  # what was taken from the queue is found again
            raise
        return bool(self._waiting)

    def _is_due(self, item: Item) -> bool:
        return self._model.is_due(item) if self._model else bool(item.text_vector)

    def _look(self) -> None:
        """Queue the items that have changed, or all that are due where the journal does not tell."""
        store = self._store
        while self._position is not None and self._model:
            [page] = store.journals.read([(store.keys.catalogue, self._position)], _JOURNAL_PAGE, True)
            self._position = None if page.broken else page.end
            for entry in page.entries:
                for item_id in store.catalogue.read_change(entry)[0]:
                    self._waiting[item_id] = None
                    self._waiting.move_to_end(item_id)
            if not page.full:
                break
        if self._position is None:
            [position] = store.journals.ends([store.keys.catalogue])
            self._scan()
            self._position = position

    def _scan(self) -> None:
        """The first page of a scan is embedded first and cleared last. So if it has no vector then none has,
        and those who never used a model do not pay for a scan."""
        due: list[str] = []
        for page in scan_items(self._store):
            due += [item.item_id for item in page if self._is_due(item)]
            if page and not due and not self._model:
                break
        self._waiting = OrderedDict.fromkeys(reversed(due) if self._model else due)

    def _write(self, done: Sequence[Item]) -> bool:
        """False if the catalogue changed meanwhile. A text that was edited is left for its next turn."""
        view = self._store.catalogue.view()
        stored = read_items(self._store, [item.item_id for item in done])
        packed = {
            item.item_id: msgspec.msgpack.encode(msgspec.structs.replace(now, text_vector=item.text_vector))
            for item, now in zip(done, stored, strict=True)
            if now and (now.text == item.text or not item.text_vector)
        }
        return bool(self._store.connection.call(*self._store.catalogue.stage(view, packed, {}, []).command()))


class TextThread(threading.Thread):
    """Embeds until `stop`, with whichever model `chosen` names at the time. `problem` is what hinders it."""

    def __init__(self, store: Store, chosen: Callable[[], str | None], stop: threading.Event) -> None:
        super().__init__(name="texts", daemon=True)  # a download must not hold up the exit
        self._store, self._chosen, self._stopping = store, chosen, stop
        self.problem: str | None = None

    def run(self) -> None:
        while not self._stopping.is_set():
            name = self._chosen()
            try:
                embedder = TextEmbedder(name, self._store)
                self.problem = None
                self._repeat(embedder.turn, name, math.inf)
            except Exception as error:
                self.problem = f"No texts are embedded. {error}"
                self._repeat(lambda: None, name, time.monotonic() + _RETRY_SECONDS)

    def _repeat(self, turn: Callable[[], object], name: str | None, until: float) -> None:
        while not self._stopping.is_set() and self._chosen() == name and (began := time.monotonic()) < until:
            with suppress(Unavailable):  # the trainer's own loop reports an outage
                turn()
            self._stopping.wait(began + TURN_SECONDS - time.monotonic())
