"""The pipeline on a Redis Cluster that fails over and moves slots, and on a second broker."""

from contextlib import closing
from random import Random

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, ConfigResource, ResourceType
from redis.crc import key_slot

from stream_rec.kafka.publisher import Publisher
from stream_rec.kafka.topics import Admin
from stream_rec.local.valkey import LOOPBACK
from stream_rec.store import Store
from tests.chaos.run import generated_log, play, spoiled, verify
from tests.chaos.state import Undisturbed
from tests.chaos.system import System
from tests.support.polling import eventually
from tests.support.records import clicks, outcomes
from tests.support.roles import in_thread
from tests.support.servers import Cluster, Tansu, connect


def test_a_cluster_moves_a_slot_and_fails_over_without_loss(make_settings, process_group, tmp_path):
    records, cluster = spoiled(generated_log(6000, 3), 3), Cluster(tmp_path, process_group)
    target, source, doomed = cluster.nodes
    replica = cluster.add_replica(doomed)
    settings = make_settings(redis=cluster.url)

    def move_slot():
        """Half of a shard's keys are on each node while events arrive."""
        slot = next(s for shard in range(16) if 5461 <= (s := key_slot(b"{%d}" % shard)) < 10922)
        giver, taker = connect(source), connect(target)
        taker.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", cluster.id_of(source))
        giver.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", cluster.id_of(target))
        keys = giver.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 100)
        assert len(keys) > 1
        giver.migrate(LOOPBACK, target.port, keys[::2], 0, 5000)
        yield
        while keys := giver.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 100):
            giver.migrate(LOOPBACK, target.port, keys, 0, 5000)
        for node in (target, source, doomed):
            connect(node).execute_command("CLUSTER", "SETSLOT", slot, "NODE", cluster.id_of(target))

    def fail_over():
        doomed.process.kill()
        yield
        eventually(lambda: connect(replica).info("replication")["role"] == "master", 60)

    def nothing():
        yield

    try:
        with closing(System(settings, process_group, tmp_path)) as system:
            system.start("ingest")
            system.start("rank")
            expected = Undisturbed(settings).after(records)
            system.wait_until_working()
            play(system, records, [(f.__name__, f) for f in (nothing, move_slot, fail_over)], Random(3))
            assert verify(system, records, expected) == []
    finally:
        cluster.stop()


@pytest.fixture
def second_broker(settings, process_group):
    broker = Tansu(process_group)
    options = settings.kafka_options.model_copy(update={"session_timeout_seconds": 6})
    yield settings.model_copy(
        update={"kafka": broker.address, "embedded_broker": False, "kafka_options": options}
    )
    broker.stop()


def test_topics_are_created_and_partitions_shared_on_a_second_broker(second_broker):
    settings, store = second_broker, Store(second_broker)

    def shares():
        return sorted(beat.get("partitions", 0) for beat in store.workers.read().values())

    def publish(first):
        Publisher(settings, store, 90).publish(settings.topics.events, clicks(300, first), wait=True)

    with in_thread("ingest", settings):
        eventually(lambda: shares() == [6], 90)
        topics = Admin(settings).describe(settings.topics)
        assert [topics[name].partition_count for name in settings.topics] == [4, 1, 1, 1, 1, 1]
        admin = AdminClient({"bootstrap.servers": settings.kafka})
        (config,) = admin.describe_configs(
            [ConfigResource(ResourceType.TOPIC, settings.topics.items)]
        ).values()
        assert config.result(10)["retention.ms"].value == "-1"
        publish(0)
        with in_thread("ingest", settings):
            eventually(lambda: shares() == [3, 3], 90)
            publish(300)
        publish(600)
    assert outcomes(store) == {"applied": 900}


def test_the_marks_pass_the_markers_of_transactions(second_broker):
    """Otherwise lag would never reach zero. Neither broker here can hide an aborted transaction."""
    settings, store = second_broker, Store(second_broker)
    Admin(settings).ensure([settings.topics.events])
    with Producer({"bootstrap.servers": settings.kafka, "transactional.id": "test"}) as producer:
        producer.init_transactions(20)
        for first in (0, 10):
            producer.begin_transaction()
            for key, value in clicks(10, first, users=1):
                producer.produce(settings.topics.events, value, key)
            producer.commit_transaction(20)
    with in_thread("ingest", settings):
        eventually(lambda: max(store.progress.read().values(), default=0) == 22, 90)
    assert outcomes(store) == {"applied": 20}
