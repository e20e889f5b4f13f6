"""The last record applied from each partition, by which a log that Kafka cut back is recognised."""

from typing import Any

from stream_rec.kafka.cuts import Witness
from stream_rec.store import Store


class Witnesses:
    """By partition id. They are saved in Redis for whichever worker has the partition next."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: dict[str, Witness] = {}

    def see(self, partition_id: str, record: Any) -> None:
        self._unsaved[partition_id] = Witness.of(record.offset, record.timestamp, record.value)

    def latest(self, partition_id: str) -> Witness | None:
        saved = self._store.note(f"witness:{partition_id}")
        return self._unsaved.get(partition_id) or (saved and Witness(*saved))

    def save(self) -> None:
        for partition_id, witness in self._unsaved.items():
            self._store.set_note(f"witness:{partition_id}", witness)
        self._unsaved.clear()
