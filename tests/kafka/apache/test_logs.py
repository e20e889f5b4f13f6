"""Ingest on three brokers while topics grow, vanish, expire, are compacted and carry transactions."""

import struct
import time

import pytest
from confluent_kafka.admin import NewPartitions

from stream_rec.kafka.lag import LagMeter
from stream_rec.kafka.publisher import Publisher
from stream_rec.kafka.topic_check import prepare_topics
from stream_rec.kafka.topics import Admin, Partition
from tests.support.kafka_scenes import (
    await_cause,
    await_outcomes,
    cause,
    create,
    delete,
    done,
    open_transaction,
    produce,
    settings_on,
)
from tests.support.polling import eventually
from tests.support.records import clicks, outcomes
from tests.support.roles import in_thread


@pytest.fixture
def settings(three_brokers, redis_url):
    return settings_on(three_brokers.address, redis_url)


def test_partitions_added_in_place_are_read_from_their_start(three_brokers, settings, store):
    topic, admin = settings.topics.events, three_brokers.admin
    prepare_topics(settings)
    publisher = Publisher(settings, store, 60)
    with in_thread("ingest", settings):
        publisher.publish(topic, clicks(100), wait=True)
        done(admin.create_partitions([NewPartitions(topic, 6)]))
        three_brokers.wait_until_all_agree(topic, lambda found: len(found.partitions) == 6)
        produce(three_brokers.address, topic, clicks(100, 100), partition=5)
        publisher.publish(topic, clicks(100, 200), wait=True)
        await_outcomes(store, applied=300)


def test_a_deleted_topic_is_named_not_recreated_and_read_from_its_start(three_brokers, settings, store):
    topic = settings.topics.events
    prepare_topics(settings)
    settings = settings_on(settings.kafka, settings.redis, settings.namespace, create_topics=False)
    publisher = Publisher(settings, store, 60)
    with in_thread("ingest", settings):
        publisher.publish(topic, clicks(100), wait=True)
        delete(three_brokers, topic)
        await_cause(store, f"{topic} has been deleted")
        time.sleep(3)  # every client renews its metadata meanwhile
        assert Admin(settings).describe([topic]) == {}
        create(three_brokers, topic, 2)
        publisher.publish(topic, clicks(300, 100), wait=True)
        eventually(lambda: not cause(store))
    assert outcomes(store) == {"applied": 400}


def test_records_that_retention_took_from_a_waiting_reader_are_counted(three_brokers, settings, store):
    topic, admin = settings.topics.events, Admin(settings)
    create(three_brokers, topic)
    with in_thread("ingest", settings):
        produce(settings.kafka, topic, clicks(10))
        await_outcomes(store, applied=10)
        obstacle = open_transaction(settings.kafka, topic, clicks(1, 999))  # keeps the reader where it is
        produce(settings.kafka, topic, clicks(29, 10))
        assert admin.configure(topic, {"retention.ms": "1"})
        eventually(lambda: admin.starts([Partition(topic, 0)]) == {(topic, 0): 40}, 60)
        assert admin.configure(topic, {"retention.ms": "-1"})
        await_outcomes(store, applied=10, lost=30)
        obstacle.abort_transaction(60)
        produce(settings.kafka, topic, clicks(5, 40))
        await_outcomes(store, applied=15, lost=30)


def test_only_committed_transactions_count_and_an_open_one_shows(three_brokers, settings, store):
    topic, lag = settings.topics.events, LagMeter(settings, store, 30)
    create(three_brokers, topic)
    with in_thread("ingest", settings):
        open_transaction(settings.kafka, topic, clicks(10)).commit_transaction(60)
        open_transaction(settings.kafka, topic, clicks(10, 10)).abort_transaction(60)
        await_outcomes(store, applied=10)
        eventually(lambda: max(store.progress.read().values()) == 22)  # past both markers
        assert lag.total() == 0

        hanging = open_transaction(settings.kafka, topic, clicks(5, 20))
        produce(settings.kafka, topic, clicks(20, 25))
        await_cause(store, f"An open transaction holds back 25 records of {topic}[0]")
        assert (lag.total(), outcomes(store)) == (25, {"applied": 10})
        open_transaction(settings.kafka, topic, [])  # the producer's successor, which aborts what it left
        await_outcomes(store, applied=30)
        eventually(lambda: lag.total() == 0 and not cause(store))
        del hanging


def has_an_empty_control_batch(folder):
    for segment in folder.glob("*.log"):
        try:
            data, at = segment.read_bytes(), 0
        except FileNotFoundError:  # just replaced by the cleaner
            continue
        while at + 61 <= len(data):
            length, attributes, count = struct.unpack_from(">8xi9xh34xi", data, at)
            if attributes & 0x20 and count == 0:
                return True
            at += 12 + length
    return False


def test_a_compacted_topic_is_read_across_its_gaps_and_empty_control_batches(three_brokers, settings, store):
    topic = settings.topics.events
    eager = {"segment.ms": "50", "delete.retention.ms": "50", "min.cleanable.dirty.ratio": "0.001"}
    create(three_brokers, topic, config={"cleanup.policy": "compact", **eager})
    folder = three_brokers.leader(topic).data / f"{topic}-0"
    produce(settings.kafka, topic, clicks(100, users=10))  # ten survive
    abandoned = open_transaction(settings.kafka, topic, clicks(5, 100))
    open_transaction(settings.kafka, topic, [])  # its marker is all that Kafka knows of this producer's epoch

    def cleaned():
        produce(settings.kafka, topic, [(b"filler", clicks(1, 200)[0][1])])  # starts a new segment
        return has_an_empty_control_batch(folder)

    eventually(cleaned, 90, interval=0.3)
    produce(settings.kafka, topic, [(b"last", clicks(1, 201)[0][1])])
    with in_thread("ingest", settings):
        eventually(lambda: LagMeter(settings, store, 30).total() == 0, 60, interval=0.3)
    assert outcomes(store)["applied"] == 12
    del abandoned
