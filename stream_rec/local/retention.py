"""Keep the embedded broker's log short under steady traffic.

The broker's cost for a fetch grows with the batches that a partition holds. At 2,000 events a second, a
full log of small batches takes most of a core, and events wait for seconds.
"""

from collections import deque
from contextlib import suppress

from stream_rec.kafka.topics import Admin
from stream_rec.local.broker import Broker
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable

# A record goes only when Redis has it and both margins are passed, so a Redis that restarts can catch up.
KEPT_RECORDS = 10_000  # of each partition
KEPT_TURNS = 30  # in which ingest moved


class Retention:
    def __init__(self, settings: Settings, store: Store, broker: Broker) -> None:
        self._store, self._broker = store, broker
        self._topic = settings.topics.events
        self._info = Admin(settings).describe([self._topic])[self._topic]
        self._applied: deque[list[int]] = deque(maxlen=KEPT_TURNS)

    def turn(self) -> None:
        with suppress(Unavailable):
            marks = self._store.progress.read()
            applied = [
                marks.get(self._info.partition_id(p, marks), 0) for p in range(self._info.partition_count)
            ]
            if self._applied and applied == self._applied[-1]:
                return
            self._applied.append(applied)
            if len(self._applied) == KEPT_TURNS:
                for partition, (then, now) in enumerate(zip(self._applied[0], applied, strict=True)):
                    if (before := min(then, now - KEPT_RECORDS)) > 0:
                        self._broker.delete_records(self._topic, partition, before)
