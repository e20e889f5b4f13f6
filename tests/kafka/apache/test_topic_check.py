"""How topics are created, and what is found and mended in those that exist."""

import pytest

from stream_rec.errors import StreamRecError
from stream_rec.kafka.retention import DAY_MS
from stream_rec.kafka.specs import topic_specs
from stream_rec.kafka.topic_check import check_topics, prepare_topics
from stream_rec.kafka.topics import Admin
from tests.support.kafka_scenes import configs, create, settings_on
from tests.support.polling import eventually


def problems(settings):
    return [finding.problem.removeprefix(f"{settings.namespace}.") for finding in check_topics(settings)]


def test_new_topics_on_one_broker_leave_nothing_to_find(apache_kafka, redis_url):
    settings = settings_on(apache_kafka.address, redis_url)
    found = Admin(settings).ensure(topic_specs(settings))
    assert [topic.partition_count for topic in found.values()] == [4, 1, 1, 1, 1, 1]
    kept = [int(config["retention.ms"]) / DAY_MS for config in configs(settings).values()]
    assert kept == [7, -1 / DAY_MS, 7 + 7 + 1, 1, 7, 7]
    assert problems(settings) == []


def test_new_topics_have_three_replicas_even_while_a_broker_is_down(three_brokers, redis_url):
    settings = settings_on(three_brokers.address, redis_url)
    three_brokers.nodes[2].stop()
    prepare_topics(settings)
    assert set(Admin(settings).replicas(topic_specs(settings)).values()) == {3}
    assert {config["min.insync.replicas"] for config in configs(settings).values()} == {"2"}


def test_a_topic_can_be_used_the_moment_it_is_created(three_brokers, redis_url):
    """The broker that is asked next has often not heard of it yet."""
    for _ in range(3):
        settings = settings_on(three_brokers.address, redis_url)
        admin = Admin(settings, timeout=30)
        for name in topic_specs(settings):
            assert set(admin.ends(admin.ensure([name])[name].partitions).values()) == {0}
            assert admin.config(name)["min.insync.replicas"] == "2"


def test_topics_that_a_broker_failure_would_hurt_are_found(three_brokers, redis_url):
    settings = settings_on(three_brokers.address, redis_url)
    create(three_brokers, settings.topics.events, replication_factor=1)
    unsafe = {"retention.ms": "-1", "unclean.leader.election.enable": "true"}
    create(three_brokers, settings.topics.items, config=unsafe)
    assert problems(settings) == [
        "events has only 1 of 3 replicas, so a lost broker can stop ingest.",
        "items acknowledges records that only one broker has.",
        "items allows unclean elections, which drop acknowledged records.",
    ]


@pytest.mark.parametrize(
    ("clicks", "users", "mended"),
    [
        ({"retention.ms": str(30 * DAY_MS)}, {}, 38 * DAY_MS),
        ({"retention.ms": "-1"}, {}, -1),
        ({"cleanup.policy": "compact"}, {}, -1),
        ({}, {"retention.ms": str(90 * DAY_MS), "retention.bytes": "1000000000"}, 90 * DAY_MS),
    ],
)
def test_the_users_topic_is_made_to_outlive_every_events_topic(
    apache_kafka, redis_url, caplog, clicks, users, mended
):
    def with_clicks(settings):
        events = settings.events.model_copy(update={"topics": {f"{settings.namespace}.clicks": "click"}})
        return settings.model_copy(update={"events": events})

    settings = with_clicks(settings_on(apache_kafka.address, redis_url))
    topics = settings.topics
    for name, config in {
        f"{settings.namespace}.clicks": clicks,
        topics.users: users,
        topics.items: {},
    }.items():
        create(apache_kafka, name, config=config)
    Admin(settings).ensure(topics)
    before = configs(settings)

    prepare_topics(
        with_clicks(settings_on(settings.kafka, redis_url, settings.namespace, create_topics=False))
    )
    assert configs(settings) == before
    assert f"--topic {topics.users} --add-config retention.ms={mended},retention.bytes=-1" in caplog.text
    assert [problem.split()[0] for problem in problems(settings)] == ["items", "users"]

    prepare_topics(settings)
    eventually(lambda: problems(settings) == [])
    assert [configs(settings)[name]["retention.ms"] for name in (topics.items, topics.users)] == [
        "-1",
        str(mended),
    ]


def test_the_topics_of_an_inherited_namespace_are_kept_long_enough_too(apache_kafka, redis_url):
    old, new = (settings_on(apache_kafka.address, redis_url) for _ in range(2))
    for name in old.input_topics:
        create(apache_kafka, name)
    prepare_topics(
        new.model_copy(update={"events": new.events.model_copy(update={"inherit": [old.namespace]})})
    )
    eventually(lambda: problems(old) == [])


def test_compaction_is_found_and_left_to_the_operator(apache_kafka, redis_url):
    settings = settings_on(apache_kafka.address, redis_url)
    for name in settings.input_topics:
        create(apache_kafka, name, config={"cleanup.policy": "compact"})
    prepare_topics(settings)
    findings = check_topics(settings)
    assert [finding.topic for finding in findings] == settings.input_topics
    assert all(one.spoils_rebuild and "cleanup.policy=delete" in one.remedy for one in findings)


def test_a_refused_creation_names_the_topic_and_the_reason(three_brokers, redis_url):
    settings = settings_on(three_brokers.address, redis_url, replication=4)
    with pytest.raises(StreamRecError, match=f"refused {settings.topics.events}: .*only 3 broker"):
        prepare_topics(settings)
