from contextlib import closing

import pytest

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.specs import topic_specs
from stream_rec.kafka.topics import Admin, TopicInfo
from stream_rec.local.broker import Broker
from stream_rec.local.valkey import free_port
from stream_rec.settings import Settings


def test_missing_topics_are_created(broker):
    settings = Settings(kafka=broker.address)
    admin = Admin(settings)
    assert admin.describe(settings.topics) == {}
    assert set(admin.ensure(topic_specs(settings))) == set(settings.topics) - {settings.topics.settings}
    assert admin.in_memory


def test_missing_topics_are_named_when_creation_is_off(broker):
    settings = Settings(kafka=broker.address, kafka_options={"create_topics": False})
    with pytest.raises(StreamRecError, match=r"Missing Kafka topics: rec\.events, rec\.items, rec\.users"):
        Admin(settings).ensure(settings.input_topics)


def test_identity_changes_with_the_topic_and_with_the_broker(broker):
    def identity(of):
        settings = Settings(kafka=of.address)
        of.create_topics(settings)
        return Admin(settings).describe(["rec.events"])["rec.events"].identity

    first = identity(broker)
    assert identity(broker) == first
    broker.control("topic_delete", b"rec.events")
    recreated = identity(broker)
    with closing(Broker()) as other:
        assert len({first, recreated, identity(other)}) == 3


def test_a_renewed_source_becomes_current_once_it_has_a_mark():
    topic = TopicInfo("rec.events", "abc", 2)
    first = topic.partition_id(1, {})
    renewed = topic.partition_id(1, {first: 9}, renew=True)
    assert topic.partition_id(1, {first: 9}) == first != renewed
    assert topic.partition_id(1, {first: 9, renewed: 2}) == renewed


def test_an_absent_broker_is_reported_with_its_address_and_no_secret():
    address = f"127.0.0.1:{free_port()}"
    options = {"security_protocol": "SASL_PLAINTEXT", "sasl_username": "rec", "sasl_password": "hunter2"}
    with pytest.raises(KafkaUnavailable, match=f"Kafka at {address}.*refused") as caught:
        Admin(Settings(kafka=address, kafka_options=options), timeout=0.3).describe(["rec.events"])
    assert "hunter2" not in str(caught.value)
