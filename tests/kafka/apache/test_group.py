"""Ingest workers sharing partitions under a real group coordinator."""

import pytest

from stream_rec.kafka.publisher import Publisher
from tests.support.polling import eventually
from tests.support.records import clicks, outcomes
from tests.support.roles import in_thread

pytestmark = pytest.mark.kafka


def test_partitions_are_shared_as_workers_come_and_go(settings, store):
    def shares():
        return sorted(beat.get("partitions", 0) for beat in store.workers.read().values())

    def publish(first):
        Publisher(settings, store, 90).publish(settings.topics.events, clicks(300, first), wait=True)

    with in_thread("ingest", settings):
        eventually(lambda: shares() == [6], 90)
        publish(0)
        with in_thread("ingest", settings):
            eventually(lambda: shares() == [3, 3], 90)
            publish(300)
        publish(600)
    assert outcomes(store) == {"applied": 900}
