"""The ingest and rank services in the test's own process, on a real Redis, with the test playing Kafka."""

import json
import random
import time
from functools import cached_property

from stream_rec.roles.ingest.ingestor import Chunk, Ingestor
from stream_rec.roles.rank.worker import RankWorker
from stream_rec.signals.records import Profiles
from stream_rec.store import Store
from tests.support.polling import eventually

T0 = 1_700_000_000


def event(user, item, name="click", at=0, **fields):
    """`at` is seconds after T0."""
    return {"user_id": user, "item_id": item, "event": name, "timestamp": T0 + at, **fields}


class Inline:
    def __init__(self, settings):
        self.settings = settings
        self.store = Store(settings).open()
        self.letters = []
        self.ends = {}
        self.ingestor = self.new_ingestor()

    def new_ingestor(self):
        return Ingestor(self.settings, self.store, self.letters.extend)

    def chunk(self, records, topic=None, partition=0):
        """The records as the next ones of a partition."""
        topic = topic or self.settings.topics.events
        partition_id = f"{topic}/{partition}"
        if partition_id not in self.ends:
            self.ends[partition_id] = self.ingestor.resume(partition_id)
        start, count = self.ends[partition_id], len(records)
        self.ends[partition_id] = end = start + count
        values = [json.dumps(record).encode() if isinstance(record, dict) else record for record in records]
        offsets = list(range(start, end))
        return Chunk(
            partition_id, topic, partition, offsets, values, [None] * count, [time.time()] * count, end
        )

    def send(self, records, topic=None, partition=0):
        chunk = self.chunk(records, topic, partition)
        self.ingestor.apply([chunk])
        return chunk

    def send_items(self, items):
        return self.send(items, self.settings.topics.items)

    @cached_property
    def ranker(self):
        return RankWorker(self.settings, self.store)

    def rank_until(self, check, timeout=15):
        def turn():
            self.ranker.turn(set())
            return check()

        return eventually(turn, timeout)

    def rank(self):
        self.rank_until(lambda: not any(self.store.queue.backlog().values()))

    def cached(self, key):
        return self.store.lists.read([f"{self.settings.namespace}:{key}"])[0]

    def totals(self):
        counters = self.store.counters()
        return counters["applied"], counters["duplicate"], counters["rejected"]

    def profiles(self):
        """Each user's records, without the header, which holds a wall time."""
        pages = (page for shard in range(len(self.store.shards)) for page in self.store.shards.scan(shard))
        return {
            user: Profiles.unpack_whole([packed]).records.tobytes()
            for page in pages
            for user, packed in page.items()
        }

    def dump(self):
        """Every key of the namespace with its serialized value, uncompressed."""
        readers = {
            b"string": ("GET",),
            b"hash": ("HGETALL",),
            b"set": ("SMEMBERS",),
            b"zset": ("ZRANGE", 0, -1),
            b"stream": ("XRANGE", "-", "+"),
        }
        found = {}
        for node in self.store.connection.nodes():
            for key in node.scan_iter(f"{self.settings.namespace}:*", 1000):
                if reader := readers.get(node.type(key)):
                    found[key.decode()] = repr(self.store.connection.call(reader[0], key, *reader[1:]))
        return found


def taste_groups():
    """Users a0... click only items a0..., and users b0... only b0..."""
    rng = random.Random(0)
    picks = [
        (f"{g}{user}", f"{g}{item}") for g in "ab" for user in range(40) for item in rng.sample(range(40), 8)
    ]
    rng.shuffle(picks)
    return [event(user, item, at=at * 20) for at, (user, item) in enumerate(picks)]
