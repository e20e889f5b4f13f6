"""How far Redis is behind Kafka."""

from stream_rec.kafka.topics import Admin, Partition
from stream_rec.settings import Settings
from stream_rec.store import Store


class LagMeter:
    """Thread-safe, and meant to be kept. Reads raise KafkaUnavailable after `timeout` seconds."""

    def __init__(self, settings: Settings, store: Store, timeout: float = 2.0) -> None:
        self._topics, self._store = settings.input_topics, store
        self._admin = Admin(settings, timeout)

    def total(self) -> int:
        """Records on all input topics that Kafka still holds and ingest has not applied.

        Those in or behind an open transaction count too, though ingest may not read them yet.
        """
        return sum(self.by_partition().values())

    def by_partition(self) -> dict[Partition, int]:
        topics = self._admin.describe(self._topics)
        partitions = [partition for topic in topics.values() for partition in topic.partitions]
        starts, ends = self._admin.starts(partitions), self._admin.ends(partitions, committed=False)
        marks = self._store.progress.read()
        lags = {}
        for partition in partitions:
            mark = marks.get(topics[partition.topic].partition_id(partition.partition, marks), 0)
            lags[partition] = max(0, ends[partition] - max(mark, starts[partition]))
        return lags
