import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from aiokafka.partitioner import DefaultPartitioner

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.json_topics import JsonTail, JsonWriter
from stream_rec.kafka.publisher import NotApplied, Publisher
from stream_rec.kafka.sender import MAX_RECORD_BYTES, RecordTooLarge, Sender
from stream_rec.local.broker import Broker
from tests.support.polling import eventually
from tests.support.records import clicks, outcomes
from tests.support.roles import in_thread


def padded(records):
    """The same events under one key, each with 4 kB that does not compress."""
    return [
        (b"key", value[:-1] + b', "pad": "%s"}' % os.urandom(2000).hex().encode()) for _, value in records
    ]


def test_keys_go_to_the_partition_that_a_java_client_would_choose(settings):
    sender, partitions = Sender(settings), list(range(settings.kafka_options.partitions))
    for key, value in clicks(20):
        assert list(sender.send(settings.topics.events, [(key, value)])) == [
            DefaultPartitioner()(key, partitions, partitions)
        ]


def test_waiting_without_an_ingest_worker_is_an_error(settings, store):
    with pytest.raises(NotApplied, match="ingest has not moved"):
        Publisher(settings, store, patience=5).publish(settings.topics.events, clicks(1), wait=True)


def test_records_that_the_broker_dropped_unread_are_not_confirmed(settings, store):
    """The mock cluster with no front stands in for retention: a burst pushes a waiting record out."""
    if not settings.embedded_broker:
        pytest.skip("only the embedded broker drops records so soon")
    topic, sender, sent = settings.topics.events, Sender(settings), []
    publisher = Publisher(settings, store, patience=90)
    with in_thread("ingest", settings):
        publisher.publish(topic, padded(clicks(1)), wait=True)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(publisher.publish, topic, padded(clicks(1, first=1)), True, sent.append)
        eventually(lambda: sent)
        sender.send(topic, padded(clicks(2000, first=2)))
        with in_thread("ingest", settings), pytest.raises(NotApplied, match="dropped"):
            waiting.result()


def test_a_lasting_broker_confirms_without_waiting_for_redis(settings, store):
    publisher = Publisher(settings.model_copy(update={"embedded_broker": False}), store)
    assert publisher.publish(settings.topics.events, clicks(3), wait=False) == 3
    assert outcomes(store) == {}


def test_a_record_that_kafka_cannot_take_is_refused(settings, store):
    with pytest.raises(RecordTooLarge):
        Publisher(settings, store).publish(settings.topics.events, [(b"k", bytes(MAX_RECORD_BYTES))], False)


def test_a_sender_reports_an_outage_and_works_again_after_it(settings):
    with closing(Broker()) as broker:
        settings = settings.model_copy(update={"kafka": broker.address})
        broker.create_topics(settings)
        sender = Sender(settings, timeout=0.5)

        def sent():
            try:
                return sender.send(settings.topics.events, clicks(1))
            except KafkaUnavailable as error:
                assert broker.address in str(error)

        eventually(sent)
        broker.control("broker_set_down", 1)
        assert sent() is None
        broker.control("broker_set_up", 1)
        eventually(sent)


def test_a_tail_gives_the_backlog_then_what_follows_and_passes_over_junk(settings):
    topic, writer = settings.topics.metrics, JsonWriter(settings)
    writer.write(topic, [{"n": n} for n in range(5)])
    with closing(JsonTail(settings, topic, backlog=2)) as tail:
        assert list(tail.backlog()) == [{"n": 3}, {"n": 4}]
        Sender(settings).send(topic, [(None, b"[1]"), (None, None), (None, b"\xff")])
        writer.write(topic, [{"n": 5}])
        assert eventually(tail.poll) == [{"n": 5}]
