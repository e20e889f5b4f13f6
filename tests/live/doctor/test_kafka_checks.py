"""On Apache Kafka: the embedded broker has no rights, topic settings or clock of its own."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from stream_rec.kafka import inspection
from stream_rec.kafka.clients import group_id
from stream_rec.kafka.specs import topic_specs
from stream_rec.kafka.topics import Admin
from stream_rec.live.doctor import kafka_checks
from stream_rec.settings import Settings
from tests.conftest import fresh_namespace
from tests.support.apache_kafka import ApacheKafka
from tests.support.polling import eventually

pytestmark = pytest.mark.kafka


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, process_group):
    """Anything is allowed on it, until it has an ACL of its own."""
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
    }
    with closing(
        ApacheKafka(tmp_path_factory.mktemp("kafka"), process_group, properties=properties)
    ) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def short_watch(monkeypatch):
    monkeypatch.setattr(inspection, "_WATCH_SECONDS", 0)


def on(cluster, **fields):
    return Settings(kafka=cluster.address, namespace=fresh_namespace(), **fields)


def with_topics(cluster, **fields):
    Admin(settings := on(cluster, **fields)).ensure([*topic_specs(settings), settings.topics.settings])
    return settings


def done(answers):
    for answer in answers.values():
        answer.result()


def allow(cluster, kind, name, operation, user="User:ANONYMOUS"):
    kind, operation = (
        ResourceType[kind.upper()],
        AclOperation[re.sub(r"\B([A-Z])", r"_\1", operation).upper()],
    )
    admin, literal = cluster.admin, ResourcePatternType.LITERAL
    done(admin.create_acls([AclBinding(kind, name, literal, user, "*", operation, AclPermissionType.ALLOW)]))


def commit(admin, settings):
    offsets = ConsumerGroupTopicPartitions(group_id(settings), [TopicPartition(settings.topics.events, 0, 0)])
    done(admin.alter_consumer_group_offsets([offsets]))


def test_missing_topics_are_named_and_not_created(doctor, cluster):
    for creating, status in ((True, "warning"), (False, "problem")):
        settings = on(cluster, kafka_options={"create_topics": creating})
        needed, optional = doctor(settings, "kafka")
        assert needed.status == status and all(name in needed.message for name in topic_specs(settings))
        assert optional.status == "warning" and settings.topics.settings in optional.message
        assert Admin(settings).describe(settings.topics) == {}


def test_a_topic_that_would_spoil_a_rebuild(doctor, cluster):
    settings = with_topics(cluster)
    assert doctor(settings, "kafka") == []
    Admin(settings).configure(settings.topics.events, {"cleanup.policy": "compact"})
    found = eventually(lambda: doctor(settings, "kafka"))[0]
    assert found.status == "problem" and "cleanup.policy=delete" in found.remedy


def test_the_remedies_for_missing_rights_work(doctor, cluster):
    settings = with_topics(cluster, events={"topics": {"likes": "like"}})
    topics, group = settings.topics, group_id(settings)
    commit(cluster.admin, settings)
    allow(cluster, "topic", topics.dead_letters, "Read")
    allow(cluster, "topic", topics.users, "All", "User:other")
    allow(cluster, "topic", "likes", "Describe")
    allow(cluster, "group", group, "Describe")
    expected = {
        f"The user lacks Write on the topic {topics.dead_letters}.",
        f"The user lacks DescribeConfigs, Read, Write on the topic {topics.users}.",
        "The user lacks DescribeConfigs, Read on the topic likes.",
        f"The user lacks Read on the group {group}.",
    }

    def all_found():
        found = doctor(settings, "kafka")
        assert {one.message for one in found} == expected
        return found

    for found in eventually(all_found):
        kind, name = re.search(r"--(topic|group) (\S+)`", found.remedy).groups()
        for operation in re.findall(r"--operation (\w+)", found.remedy):
            allow(cluster, kind, name, operation)
    eventually(lambda: doctor(settings, "kafka") == [])


def test_a_settings_topic_that_cannot_be_written_is_a_warning(doctor, cluster):
    settings = with_topics(cluster)
    allow(cluster, "topic", settings.topics.settings, "Read")
    [found] = eventually(lambda: doctor(settings, "kafka"))
    assert (found.check, found.status) == ("kafka.settings", "warning")


def test_a_closed_group_is_found_before_it_exists(doctor, cluster):
    settings = with_topics(cluster)
    allow(cluster, "group", group_id(settings), "Read", "User:other")
    [found] = eventually(lambda: doctor(settings, "kafka"))
    assert found.message == f"The user lacks Read on the group {group_id(settings)}."


def test_a_fast_clock_shows_at_rest_and_a_slow_one_during_commits(doctor, cluster, monkeypatch):
    settings, admin, stop = with_topics(cluster), cluster.admin, threading.Event()
    commit(admin, settings)
    [fast] = doctor(settings, "kafka", ahead=-600)
    assert fast.check == "kafka.clock" and "s ahead of" in fast.message

    def keep_committing():
        while not stop.wait(0.1):
            commit(admin, settings)

    with ThreadPoolExecutor(1) as pool, monkeypatch.context() as patch:
        patch.setattr(inspection, "_WATCH_SECONDS", 60)
        committing = pool.submit(keep_committing)
        try:
            right, [slow] = doctor(settings, "kafka"), doctor(settings, "kafka", ahead=600)
        finally:
            stop.set()
        committing.result()
    assert right == [] and slow.check == "kafka.clock" and "s behind" in slow.message

    allow(cluster, "topic", "__consumer_offsets", "All", "User:other")
    try:
        [unchecked] = eventually(lambda: doctor(settings, "kafka"))
    finally:
        allow(cluster, "topic", "__consumer_offsets", "Describe")
    assert (unchecked.check, unchecked.status) == ("kafka.clock", "warning")
    eventually(lambda: doctor(settings, "kafka") == [])


def test_a_partition_whose_only_broker_is_down(three_brokers):
    settings, admin = on(three_brokers), three_brokers.admin
    done(admin.create_topics([NewTopic(settings.topics.events, 1, replica_assignment=[[3]])]))
    three_brokers.nodes[3].stop()
    message = f"These partitions of {settings.topics.events} have no leader: 0."
    eventually(lambda: any(found.message == message for found in kafka_checks.check(settings)), 60)
