"""The only code that knows Redis. It moves bytes; what they mean is decided above it."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stream_rec.errors import StreamRecError
from stream_rec.feed_names import PERSONAL
from stream_rec.store import server
from stream_rec.store.catalogue import StoredCatalogue
from stream_rec.store.connection import Connection, Unavailable
from stream_rec.store.coordination import Lease, Listener, Progress, Workers
from stream_rec.store.feedback import read_totals
from stream_rec.store.format import Format
from stream_rec.store.journals import Journals
from stream_rec.store.keys import Keys
from stream_rec.store.ledger import Commit, View
from stream_rec.store.lists import Lists
from stream_rec.store.models import Models
from stream_rec.store.queue import Queue
from stream_rec.store.recounts import Recounts
from stream_rec.store.refresh import Refresh
from stream_rec.store.retractions import Retractions
from stream_rec.store.shards import Shards
from stream_rec.store.shared_settings import SharedSettings
from stream_rec.store.snapshots import Snapshots

if TYPE_CHECKING:
    from stream_rec.settings import Settings

__all__ = ["Store", "Unavailable"]

_NOTE_SECONDS = 30 * 86400


class Store:
    """One namespace in Redis. Any call may raise `Unavailable`. Safe to share between threads."""

    def __init__(self, settings: "Settings", patience: float = 0) -> None:
        """Once connected, it waits at least `patience` seconds for an answer, whatever the settings say."""
        if settings.redis is None:
            raise StreamRecError(
                f"No running `stream-rec up` in {settings.data_dir}. "
                "Start one, name its folder with --data-dir, or set STREAM_REC_REDIS and STREAM_REC_KAFKA."
            )
        self._settings = settings
        self.keys = keys = Keys(settings.namespace)
        options = settings.redis_options.client_options()
        options["socket_timeout"] = max(options["socket_timeout"], patience)
        self.connection = connection = Connection(settings.redis, **options)
        self.shards = Shards(connection, keys, settings.redis_options.shards)
        self.queue = Queue(connection, self.shards)
        self.refresh = Refresh(connection, keys)
        self.catalogue = StoredCatalogue(connection, keys.catalogue)
        self.ledgers = [*self.shards.keys, keys.catalogue]
        self.journals = Journals(connection)
        self.snapshots = Snapshots(connection, keys)
        self.models = Models(connection, keys, self.snapshots)
        self.shared_settings = SharedSettings(connection, keys)
        self.retractions = Retractions(connection, keys)
        self.recounts = Recounts(connection, keys)
        self.progress = Progress(connection, keys)
        self.workers = Workers(connection, keys)
        self.use(settings)

    def use(self, settings: "Settings") -> None:
        """Take up changed live settings."""
        list_days = min(settings.lists.ttl_days, settings.privacy.idle_days)
        feeds = [
            PERSONAL,
            *(name for name, feed in settings.feeds.items() if feed.cached and not feed.seeded),
        ]
        self.lists = Lists(self.connection, self.keys, settings.lists.format, list_days * 86400, feeds)

    def open(self) -> "Store":
        """Refuse too few rights, eviction, or data that this release or these settings would misread.

        Data of the format before is converted first.
        """
        server.require_rights(self.connection, self.keys)
        server.require_no_eviction(self.connection)
        ours = Format.current(len(self.shards), self._settings.pseudonym_key)
        stored = self.connection.call("GET", self.keys.format)
        if stored is None:
            self.connection.call("SETNX", self.keys.format, ours.encode())
            stored = self.connection.call("GET", self.keys.format)
        found = Format.decode(stored)
        found.require(ours)
        if not found.is_ready:
            from stream_rec.store.migration import migrate  # brings in the compiled code

            migrate(self.connection, self.keys, self._settings, ours)
        return self

    def close(self) -> None:
        self.connection.close()

    def views(self, partition_ids: Sequence[str]) -> list[View]:
        """The state of each of `ledgers`: the shards, then the catalogue."""
        replies = self.connection.run([View.request(keys, partition_ids) for keys in self.ledgers])
        return [
            View.of(keys, partition_ids, reply) for keys, reply in zip(self.ledgers, replies, strict=True)
        ]

    def commit(self, commits: Sequence[Commit]) -> list[bool]:
        """Try each commit on its own. False where what it was made from has changed."""
        return [bool(made) for made in self.connection.run([commit.command() for commit in commits])]

    def counters(self) -> Counter[str]:
        """All totals, summed over the ledgers. A name such as `applied:click` also adds to `applied`."""
        totals: Counter[str] = Counter()
        for counts in self.connection.run([("HGETALL", keys.counters) for keys in self.ledgers]):
            for name, amount in counts.items():
                family, colon, _ = name.decode().partition(":")
                totals[name.decode()] += int(amount)
                if colon:
                    totals[family] += int(amount)
        return totals

    def count(self, counts: Mapping[str, int]) -> None:
        """Add to totals that need not be atomic with anything."""
        key = self.keys.catalogue.counters
        self.connection.run([("HINCRBY", key, name, amount) for name, amount in counts.items() if amount])

    def feedback(self, experiment: str) -> list[dict[str, int]]:
        """Each shard's click-through totals."""
        return read_totals(self.connection, (keys.feedback(experiment) for keys in self.shards.keys))

    def memory(self) -> list[tuple[int, int]]:
        """Bytes used and allowed (0: no limit) on each primary."""
        nodes = server.info(self.connection, "memory")
        return [(node["used_memory"], node.get("maxmemory", 0)) for node in nodes]

    def lease(self, name: str, seconds: float) -> Lease:
        return Lease(self.connection, self.keys.lease(name), seconds)

    def listen(self) -> Listener:
        return Listener(self.connection, self.keys)

    def note(self, name: str) -> Any:
        return json.loads(self.connection.call("GET", self.keys.note(name)) or "null")

    def set_note(self, name: str, document: Any) -> None:
        self.connection.call("SET", self.keys.note(name), json.dumps(document), "EX", _NOTE_SECONDS)
