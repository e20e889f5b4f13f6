"""Ingest on three brokers that die, go silent, restart and lose records."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.dead_letters import read_letters
from stream_rec.kafka.lag import LagMeter
from stream_rec.kafka.publisher import Publisher
from stream_rec.kafka.sender import Sender
from stream_rec.kafka.topic_check import prepare_topics
from stream_rec.kafka.topics import Admin
from stream_rec.store import Store
from tests.support.kafka_scenes import (
    answers,
    await_cause,
    await_outcomes,
    cause,
    create,
    produce,
    promptly,
    settings_on,
)
from tests.support.polling import eventually
from tests.support.records import clicks, outcomes
from tests.support.roles import in_thread


@pytest.fixture
def settings(three_brokers, redis_url):
    return settings_on(three_brokers.address, redis_url)


@pytest.fixture
def publish(settings, store):
    """Sends the next hundred events as the HTTP API does, always through the same connections."""
    prepare_topics(settings)
    publisher, firsts = Publisher(settings, store, 60), iter(range(0, 10**6, 100))
    return lambda: publisher.publish(settings.topics.events, clicks(100, next(firsts)), wait=True)


def test_ingest_resumes_promptly_whichever_broker_is_killed(three_brokers, settings, store, publish):
    """Each in turn: so the controller, each leader, the group's coordinator and any that a client prefers."""
    controller = three_brokers.controller()
    with in_thread("ingest", settings):
        publish()
        for node in sorted(three_brokers.nodes.values(), key=lambda node: node is not controller):
            node.kill()
            three_brokers.wait_for_leaders()
            with promptly(f"resuming without broker {node.id}"):
                publish()
            three_brokers.heal()
        publish()
    assert outcomes(store) == {"applied": 500}


def test_ingest_resumes_promptly_when_a_leader_goes_silent(three_brokers, settings, store, publish):
    lag = LagMeter(settings, store)
    with in_thread("ingest", settings):
        publish()
        assert lag.total() == 0
        three_brokers.leader(settings.topics.events).freeze()
        with ThreadPoolExecutor(1) as pool:
            under_way = pool.submit(publish)  # it goes to the silent broker, which still leads
            three_brokers.wait_for_leaders()
            with promptly("resuming beside a silent broker"):
                under_way.result()
        eventually(lambda: answers(lag.total), 20)
        three_brokers.heal()
        publish()
    assert outcomes(store) == {"applied": 300}


def test_a_rolling_restart_fails_no_write(three_brokers, settings, store, publish):
    sent = 0
    with in_thread("ingest", settings):
        for node in three_brokers.nodes.values():
            node.process.terminate()
            while node.running:
                sent += publish()
            node.start()
            sent += publish()
            three_brokers.heal()
        sent += publish()
    assert outcomes(store) == {"applied": sent}


def test_too_few_replicas_refuse_writes_by_name_and_hold_up_no_event(three_brokers, settings, store, publish):
    admin, topics = Admin(settings), settings.topics
    for strict in (topics.items, topics.dead_letters):
        assert admin.configure(strict, {"min.insync.replicas": "3"})
    with in_thread("ingest", settings):
        publish()
        three_brokers.nodes[1].stop()
        with pytest.raises(KafkaUnavailable, match="2 of 3 replicas in sync"):
            Sender(settings, 3).send(topics.items, [(b"i", b'{"item_id": "i"}')])
        Sender(settings, 60).send(topics.events, [(b"u", b"{broken")])
        publish()
        await_cause(store, "2 of 3 replicas in sync")
        three_brokers.heal()
        eventually(lambda: not cause(store), 60)
    assert outcomes(store) == {"applied": 200, "rejected": 1}
    assert [letter.value for letter in read_letters(settings.model_copy(update={"redis": None}))] == [
        b"{broken"
    ]


def test_nothing_written_after_an_unclean_election_is_skipped(three_brokers, redis_url):
    """The new leader's log is shorter. One worker sees that happen; for another it has grown again since."""
    watching, late = both = [settings_on(three_brokers.address, redis_url) for _ in range(2)]
    leader, follower = three_brokers.nodes[1], three_brokers.nodes[2]
    unsafe = {"unclean.leader.election.enable": "true", "min.insync.replicas": "1"}

    def send(count, first):
        for one in both:
            produce(three_brokers.address, one.topics.events, clicks(count, first))

    for one in both:
        create(three_brokers, one.topics.events, config=unsafe, replica_assignment=[[1, 2]])
        prepare_topics(one)
    with ExitStack() as workers:
        workers.enter_context(in_thread("ingest", watching))
        with in_thread("ingest", late):
            send(100, 0)
            follower.stop()
            send(100, 100)
            for one in both:
                await_outcomes(Store(one), applied=200)
        leader.kill()
        follower.start()
        follower.wait_until_listening()
        three_brokers.wait_for_leaders()
        send(150, 200)
        workers.enter_context(in_thread("ingest", late))
        for one in both:
            await_outcomes(Store(one), applied=350, duplicate=100)


def test_a_partition_with_no_leader_is_named_while_the_others_flow(three_brokers, settings, store):
    topic = settings.topics.events
    create(three_brokers, topic, 2, replica_assignment=[[1], [3]])
    with in_thread("ingest", settings):
        produce(three_brokers.address, topic, clicks(10), partition=1)
        await_outcomes(store, applied=10)
        three_brokers.nodes[3].stop()
        produce(three_brokers.address, topic, clicks(10, 10), partition=0)
        await_outcomes(store, applied=20)
        await_cause(store, f"the leader of {topic}[1].")
        three_brokers.heal()
        eventually(lambda: not cause(store), 60)
