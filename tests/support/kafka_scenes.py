"""Steps that the tests on Apache Kafka share."""

import time
import uuid
from contextlib import contextmanager

from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.specs import topic_specs
from stream_rec.kafka.topics import Admin
from stream_rec.settings import Settings
from tests.support.polling import eventually
from tests.support.records import outcomes

RESUME_SECONDS = 10  # the promise: from the cluster's having leaders again to ingest's applying records


def settings_on(address, redis_url, namespace=None, **kafka_options):
    """Settings for a namespace whose topics do not exist yet."""
    namespace = namespace or f"test-{uuid.uuid4().hex[:10]}"
    return Settings(kafka=address, redis=redis_url, namespace=namespace, kafka_options=kafka_options)


def done(answers):
    """Wait for the futures of an AdminClient request."""
    return [answer.result(60) for answer in answers.values()]


def create(cluster, topic, partitions=1, config=None, **placement):
    """Create a topic as an operator would. By default every broker has a replica."""
    admin, placement = cluster.admin, placement or {"replication_factor": len(cluster.nodes)}
    done(admin.create_topics([NewTopic(topic, partitions, config=config or {}, **placement)]))
    cluster.wait_until_all_agree(topic, lambda found: found and len(found.partitions) == partitions)


def delete(cluster, topic):
    admin = cluster.admin
    done(admin.delete_topics([topic]))
    cluster.wait_until_all_agree(topic, lambda found: found is None)


def produce(address, topic, records, **where):
    """Write as an outside producer would."""
    failures = []
    with Producer({"bootstrap.servers": address, "enable.idempotence": True, "log_level": 0}) as producer:
        for key, value in records:
            producer.produce(topic, value, key, on_delivery=lambda error, _: failures.append(error), **where)
        producer.flush(120)
    assert failures == [None] * len(records)


def open_transaction(address, topic, records, name="test", seconds=120):
    """A producer whose transaction holds the records, on partition 0, and has not ended."""
    config = {"transactional.id": f"{topic}-{name}", "transaction.timeout.ms": seconds * 1000}
    producer = Producer({"bootstrap.servers": address, "log_level": 0, **config})
    producer.init_transactions(60)
    producer.begin_transaction()
    for key, value in records:
        producer.produce(topic, value, key, partition=0)
    assert producer.flush(60) == 0
    return producer


def await_outcomes(store, **expected):
    def reached():
        assert outcomes(store) == expected
        return True

    eventually(reached, 90)


def cause(store):
    """Why ingest says that it waits, or "" if it does not."""
    beats = store.workers.read().values()
    return " ".join(beat["waiting"]["cause"] for beat in beats if "waiting" in beat)


def await_cause(store, words):
    def named():
        assert words in cause(store)
        return True

    eventually(named, 90, interval=0.1)


def answers(ask):
    """Whether a call to Kafka got through."""
    try:
        ask()
    except KafkaUnavailable:
        return False
    return True


def configs(settings):
    admin = Admin(settings)
    return {name: admin.config(name) for name in topic_specs(settings)}


@contextmanager
def promptly(what):
    began = time.monotonic()
    yield
    seconds = time.monotonic() - began
    print(f"{what}: {seconds:.1f} s")
    assert seconds < RESUME_SECONDS, what
