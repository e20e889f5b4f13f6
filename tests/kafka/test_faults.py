"""Faults that the embedded broker can stage on demand, and Apache Kafka 4 cannot."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka import KafkaError

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import KafkaUnavailable, new_client
from stream_rec.kafka.dead_letters import DeadLetter, DeadLetterWriter, read_letters
from stream_rec.kafka.sender import Sender
from stream_rec.kafka.topic_check import prepare_topics
from stream_rec.kafka.topics import Admin, Partition
from stream_rec.store import Store
from tests.support.kafka_scenes import answers
from tests.support.polling import eventually
from tests.support.records import clicks

PRODUCE, METADATA = 0, 3


@pytest.fixture
def settings(settings, broker):
    settings = settings.model_copy(update={"kafka": broker.address})
    broker.create_topics(settings)
    return settings


def fail_writes(broker, *errors):
    codes = (ctypes.c_int * len(errors))(*errors)
    broker._call("push_request_errors_array", PRODUCE, ctypes.c_size_t(len(errors)), codes)


def test_a_write_that_only_the_next_one_confirms_is_answered(settings, broker):
    topic, sender = settings.topics.items, Sender(settings)
    sender.send(topic, clicks(1))
    broker.control("broker_set_rtt", 1, 400)  # so that both writes are under way at once
    fail_writes(broker, KafkaError.NOT_ENOUGH_REPLICAS_AFTER_APPEND)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(sender.send, topic, clicks(1, 1))
        time.sleep(0.15)
        second = pool.submit(sender.send, topic, clicks(1, 2))
        ends = [first.result(30), second.result(30)]
    broker.control("broker_set_rtt", 1, 0)
    assert "_admin" in vars(sender)  # the first was confirmed with no offset, so the end was asked for
    (end,) = Admin(settings).ends([Partition(topic, 0)]).values()
    assert ends[1] == {0: end} and 1 < ends[0][0] <= end


def test_a_broker_without_topic_ids_is_refused_at_the_start(settings, broker):
    broker.control("set_apiversion", METADATA, 0, 9)
    with pytest.raises(StreamRecError, match=r"no topic id.*Kafka 2\.8"):
        prepare_topics(settings)


def test_ingest_waits_rather_than_drop_a_letter_once_redis_holds_its_limit(settings, broker, monkeypatch):
    def letter(offset):
        return [DeadLetter("events", 0, offset, None, b"%d" % offset, "broken", "unreadable", 1.0)]

    monkeypatch.setattr("stream_rec.store.letters.MAX_LETTERS", 2)
    fail_writes(broker, KafkaError.TOPIC_AUTHORIZATION_FAILED)
    with closing(Store(settings)) as store:
        write = DeadLetterWriter(settings, store)
        write(letter(1))
        write(letter(2))
        with pytest.raises(KafkaUnavailable, match=r"No more dead letters.*authorization failed"):
            write(letter(3))
    assert [one.value for one in read_letters(settings)] == [b"1", b"2"]


def test_questions_share_one_client_until_it_goes_unanswered(settings, broker, monkeypatch):
    made = []
    monkeypatch.setattr(
        "stream_rec.kafka.inquirer.new_client", lambda *how: made.append(1) or new_client(*how)
    )
    admin = Admin(settings, timeout=1)

    def ask():
        return answers(lambda: admin.describe(settings.topics))

    for _ in range(3):
        eventually(ask)
    assert len(made) == 1
    broker.control("broker_set_down", 1)
    assert not ask()
    broker.control("broker_set_up", 1)
    eventually(ask)
    assert len(made) == 2
