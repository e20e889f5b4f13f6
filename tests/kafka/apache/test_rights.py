"""The least rights of docs/kafka.md suffice, and the lack of each is named."""

import time
from random import Random

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import KafkaDenied
from stream_rec.kafka.dead_letters import read_letters
from stream_rec.kafka.json_topics import JsonTail
from stream_rec.kafka.publisher import Publisher
from stream_rec.kafka.topic_check import check_topics, prepare_topics
from stream_rec.kafka.topics import Admin
from stream_rec.live.health.status import status
from stream_rec.store.letters import HeldLetters
from tests.support.kafka_scenes import await_cause, await_outcomes, cause, done, produce, settings_on
from tests.support.polling import eventually
from tests.support.records import clicks, outcomes
from tests.support.roles import in_thread

pytestmark = pytest.mark.kafka


class Rights:
    """What the user `least` may do in one namespace. It starts with the least that the manual lists."""

    def __init__(self, cluster, settings):
        self._admin, self._namespace = cluster.admin, settings.namespace
        self.operator = settings_on(cluster.address, settings.redis, settings.namespace)
        for operation in ("READ", "WRITE", "DESCRIBE_CONFIGS"):
            self.allow(operation)
        self.allow("READ", "ingest", "GROUP")

    def allow(self, *right):
        self._add(self._fields("ALLOW", *right))

    def deny(self, *right):
        """Returns a function that lifts the denial."""
        self._add(fields := self._fields("DENY", *right))
        return lambda: done(self._admin.delete_acls([AclBindingFilter(*fields)]))

    def _add(self, fields):
        done(self._admin.create_acls([AclBinding(*fields)]))
        eventually(lambda: self._admin.describe_acls(AclBindingFilter(*fields)).result(30))

    def _fields(self, permission, operation, name="", kind="TOPIC"):
        pattern = ResourcePatternType["LITERAL" if name else "PREFIXED"]
        resource = ResourceType[kind], f"{self._namespace}.{name}", pattern
        return *resource, "User:least", "*", AclOperation[operation], AclPermissionType[permission]


@pytest.fixture
def settings(guarded, redis_url):
    login = {"sasl_username": "least", "sasl_password": "sasl-secret", "ssl_ca_file": guarded.server[0]}
    settings = settings_on(guarded.addresses["SASL"], redis_url, security_protocol="SASL_SSL", **login)
    brisk = settings.monitoring.model_copy(update={"interval_seconds": 0.5, "silent_seconds": 3})
    return settings.model_copy(update={"monitoring": brisk})


@pytest.fixture
def rights(guarded, settings):
    rights = Rights(guarded, settings)
    prepare_topics(rights.operator)
    return rights


def alert(settings, store, name):
    """Wait for an alert, and give its message."""
    return eventually(
        lambda: "".join(one["message"] for one in status(settings, store)["alerts"] if one["alert"] == name),
        90,
        interval=0.3,
    )


def test_the_least_rights_run_ingest_and_the_monitor(settings, store, rights):
    with in_thread("ingest", settings), in_thread("monitor", settings):
        Publisher(settings, store, 60).publish(settings.topics.events, [*clicks(20), (None, b"?")], wait=True)
        metrics = JsonTail(settings, settings.topics.metrics)
        eventually(lambda: any(one["lag"] == 0 and one["events"]["applied"] == 20 for one in metrics.poll()))
        assert not cause(store)
    assert [letter.value for letter in read_letters(settings)] == [b"?"]
    assert check_topics(settings) == []


def test_creating_topics_takes_one_more_right(guarded, settings):
    rights = Rights(guarded, settings)
    with pytest.raises(StreamRecError, match=f"refused {settings.topics.events}: .*[Aa]uthorization failed"):
        prepare_topics(settings)
    rights.allow("CREATE")
    prepare_topics(settings)
    assert check_topics(settings) == []


def test_retention_that_may_not_be_mended_raises_an_alert(settings, store, rights):
    assert Admin(rights.operator).configure(settings.topics.events, {"retention.ms": "-1"})
    eventually(lambda: check_topics(settings))
    prepare_topics(settings)
    with in_thread("monitor", settings):
        assert "bring erased users back" in alert(settings, store, "topic_settings")
    rights.allow("ALTER_CONFIGS")
    prepare_topics(settings)
    eventually(lambda: check_topics(settings) == [])
    rights.deny("DESCRIBE_CONFIGS", "items")
    assert [finding.remedy for finding in check_topics(settings)] == ["Grant DescribeConfigs on it."]


@pytest.mark.parametrize(
    ("right", "named"),
    [
        (("READ", "items"), "TopicAuthorizationFailed.*items"),
        (("READ", "ingest", "GROUP"), "GroupAuthorizationFailed.*ingest"),
        (("DESCRIBE", "users"), "describe the topic .*users.*Grant"),
    ],
)
def test_ingest_names_a_missing_right_at_its_start(settings, rights, right, named):
    rights.deny(*right)
    with pytest.raises(StreamRecError, match=named), in_thread("ingest", settings) as worker:
        eventually(worker.done, 60)


def test_a_right_taken_away_later_is_named_and_waited_for(guarded, settings, store, rights):
    publisher = Publisher(settings, store, 60)
    impatient = settings.kafka_options.model_copy(update={"stall_seconds": 8})
    with in_thread("ingest", settings.model_copy(update={"kafka_options": impatient})):
        publisher.publish(settings.topics.events, clicks(10), wait=True)
        lift = rights.deny("READ", "events")
        await_cause(store, f"TopicAuthorizationFailedError: {settings.topics.events}")
        produce(guarded.address, settings.topics.events, clicks(10, 10))
        time.sleep(7)  # a new process would do no better, so this one must not end itself
        lift()
        await_outcomes(store, applied=20)
    rights.deny("WRITE", "events")
    with pytest.raises(KafkaDenied, match=f"write to {settings.topics.events}"):
        publisher.publish(settings.topics.events, clicks(1), wait=False)


@pytest.mark.parametrize("fault", ["authorization failed", "too large"])
def test_a_letter_that_kafka_refuses_is_kept_while_good_events_flow(settings, store, rights, fault):
    topic, operator, held = (
        settings.topics.dead_letters,
        Admin(rights.operator),
        HeldLetters(store.connection, store.keys),
    )
    if fault == "too large":
        assert operator.configure(topic, {"max.message.bytes": "2000"})
        eventually(lambda: operator.config(topic)["max.message.bytes"] == "2000")
    else:
        lift = rights.deny("WRITE", "dead-letters")
    bad = [Random(1).randbytes(5000), b"{broken"]
    publisher = Publisher(settings, store, 60)
    with in_thread("ingest", settings), in_thread("monitor", settings):
        publisher.publish(settings.topics.events, [*clicks(3), *((b"k", one) for one in bad)], wait=True)
        publisher.publish(settings.topics.events, clicks(38, 3), wait=True)
        assert outcomes(store) == {"applied": 41, "rejected": 2}
        message = alert(settings, store, "worker_waiting")
        assert topic in message and fault in message
        eventually(lambda: len(held.names()) == (1 if fault == "too large" else 2))
        assert {letter.value for letter in read_letters(settings)} == set(bad)

        operator.configure(topic, {"max.message.bytes": "1000000"}) if fault == "too large" else lift()
        eventually(lambda: not held.names() and not cause(store), 60)
    assert {letter.value for letter in read_letters(settings)} == set(bad)
