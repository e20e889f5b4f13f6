"""Which broker the benchmarks run on: the embedded one, or Apache Kafka inside `on_apache_kafka`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from stream_rec.local.processes import ProcessGroup
from tests.support.apache_kafka import ApacheKafka

_running: list[ApacheKafka] = []


@contextmanager
def on_apache_kafka(folder: Path) -> Iterator[None]:
    with closing(ProcessGroup()) as group, closing(ApacheKafka(folder, group)) as cluster:
        _running.append(cluster)
        try:
            yield
        finally:
            _running.clear()


def emptied_broker() -> dict[str, Any]:
    """The settings that name the broker, which then has no topics, as a new embedded one has none."""
    for cluster in _running:
        cluster.delete_topics()
        return {"kafka": cluster.address}
    return {}
