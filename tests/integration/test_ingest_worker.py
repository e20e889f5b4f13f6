"""The ingest worker against a real broker and Redis."""

import asyncio
import ctypes
import json
from contextlib import closing

import msgpack
import pytest
from aiokafka.errors import KafkaError
from confluent_kafka import Consumer, Producer, TopicPartition

from stream_rec.kafka.dead_letters import MAX_VALUE_BYTES, read_letters, resend
from stream_rec.kafka.fetcher import Fetcher
from stream_rec.kafka.lag import LagMeter
from stream_rec.kafka.publisher import Publisher
from stream_rec.kafka.sender import Sender
from stream_rec.kafka.topics import TopicInfo
from stream_rec.local.broker import Broker
from stream_rec.roles.ingest.faust_app import IngestApp
from stream_rec.roles.ingest.ingestor import Ingestor
from stream_rec.roles.ingest.worker import Stalled
from tests.support.polling import eventually
from tests.support.records import clicks, outcomes
from tests.support.roles import in_thread


@pytest.fixture
def settings(request, settings):
    """On the test's own `broker` if it asks for one to mistreat, and else on the shared one."""
    if "broker" in request.fixturenames:
        broker = request.getfixturevalue("broker")
        settings = settings.model_copy(update={"kafka": broker.address, "embedded_broker": True})
        broker.create_topics(settings)
    # The embedded broker takes about a session timeout over each rebalance.
    return with_options(settings, session_timeout_seconds=2) if settings.embedded_broker else settings


def with_options(settings, **options):
    return settings.model_copy(update={"kafka_options": settings.kafka_options.model_copy(update=options)})


@pytest.fixture
def publish(settings, store):
    publisher = Publisher(settings, store, patience=90)
    return lambda records: publisher.publish(settings.topics.events, records, wait=True)


def test_every_encoding_and_compression_is_read_keyed_or_not(settings, store):
    codecs = ["none", "gzip", "snappy", "lz4", "zstd"]
    for number, codec in enumerate(codecs):
        with Producer({"bootstrap.servers": settings.kafka, "compression.type": codec}) as producer:
            for position, (key, value) in enumerate(clicks(200, first=200 * number)):
                encoded = msgpack.packb(json.loads(value)) if position % 2 else value
                producer.produce(settings.topics.events, encoded, key if position % 3 else None)
    lag = LagMeter(settings, store)
    assert lag.total() == 1000
    with in_thread("ingest", settings):
        eventually(lambda: lag.total() == 0, 90)
    assert outcomes(store) == {"applied": 1000}


def test_one_event_needs_no_second_to_push_it_and_reaches_the_groups_offsets(
    settings, store, publish, monkeypatch
):
    monkeypatch.setattr("stream_rec.kafka.fetcher._COMMIT_SECONDS", 0.2)
    with in_thread("ingest", settings):
        publish(clicks(1))
        assert outcomes(store) == {"applied": 1}
        partitions = [TopicPartition(settings.topics.events, number) for number in range(4)]
        group = {"bootstrap.servers": settings.kafka, "group.id": f"{settings.namespace}.ingest"}
        with closing(Consumer(group)) as observer:
            eventually(lambda: sum(max(0, one.offset) for one in observer.committed(partitions, 5)) == 1)


def test_the_worker_writes_nothing_to_its_working_folder(settings, publish, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with in_thread("ingest", settings):
        publish(clicks(1))
    assert list(tmp_path.iterdir()) == []


def test_a_backlog_of_small_records_is_merged_into_large_batches(settings, store, monkeypatch):
    sender, sizes, apply = Sender(settings), [], Ingestor.apply
    for record in clicks(400):
        sender.send(settings.topics.events, [record])

    def measured(self, chunks):
        sizes.append(sum(len(chunk.values) for chunk in chunks))
        apply(self, chunks)

    monkeypatch.setattr(Ingestor, "apply", measured)
    with in_thread("ingest", settings):
        eventually(lambda: outcomes(store) == {"applied": 400}, 90)
    assert max(sizes) > 4  # a single fetch from this broker has one record of each partition


def test_bad_records_are_dead_lettered_whole_and_can_be_sent_again(settings, store, publish):
    unknown = json.dumps({"user_id": "u", "item_id": "i", "event": "share"}).encode()
    bad = [None, b"", b"{broken", b"\xc1\xff", b"[" * 50_000, unknown, b"x" * (MAX_VALUE_BYTES + 1)]
    with in_thread("ingest", settings):
        publish([*clicks(5), *((b"key", value) for value in bad), *clicks(5, first=5)])
    assert outcomes(store) == {"applied": 10, "rejected": len(bad)}
    letters = list(read_letters(settings))
    assert [letter.value for letter in letters[:-1]] == bad[:-1]
    assert [letter.truncated for letter in letters] == [False] * 6 + [True]
    assert all(
        letter.reason and letter.key == b"key" and letter.topic == settings.topics.events
        for letter in letters
    )
    assert list(read_letters(settings, last=2)) == letters[-2:]

    signals = settings.signals.model_copy(update={"weights": settings.signals.weights | {"share": 1.0}})
    fixed = settings.model_copy(update={"signals": signals})
    with in_thread("ingest", fixed):
        publisher = Publisher(fixed, store, patience=90)
        assert resend(fixed, publisher, letters[-2:]) == 1
        assert resend(fixed, publisher, letters[-2:]) == 1  # it keeps its record's time, so it counts once
    assert outcomes(store) == {"applied": 11, "duplicate": 1, "rejected": len(bad)}


def test_a_flood_of_bad_records_does_not_hold_up_good_ones(settings, store, publish):
    flood = [(b"%d" % number, b"{broken") for number in range(30_000)]
    with in_thread("ingest", settings):
        publish([*flood, *clicks(10)])
    assert outcomes(store) == {"applied": 10, "rejected": len(flood)}


@pytest.mark.parametrize(("events", "partitions"), [(20, 4), (900, 6)])
def test_a_recreated_topic_is_read_from_its_start(settings, broker, store, publish, events, partitions):
    with in_thread("ingest", settings):
        publish(clicks(200))
        broker.control("topic_delete", settings.topics.events.encode())
        broker.create_topics(with_options(settings, partitions=partitions))
        Publisher(settings, store, 90).publish(settings.topics.events, clicks(events, first=200), wait=True)
    assert outcomes(store) == {"applied": 200 + events}


def test_marks_from_a_broker_that_is_gone_swallow_nothing(settings, store, publish):
    with in_thread("ingest", settings):
        publish(clicks(200))
    with closing(Broker()) as restarted:
        moved = settings.model_copy(update={"kafka": restarted.address})
        restarted.create_topics(moved)
        with in_thread("ingest", moved):
            Publisher(moved, store, 90).publish(moved.topics.events, clicks(50, first=200), wait=True)
    assert outcomes(store) == {"applied": 250}


def test_a_log_cut_back_below_its_mark_is_read_again(settings, broker, store, publish, monkeypatch):
    """Losing replicas can shorten a log. The nearest thing here is a new topic that keeps its identity."""
    monkeypatch.setattr(
        "stream_rec.kafka.topics.TopicInfo", lambda name, _identity, *rest: TopicInfo(name, "same", *rest)
    )
    with in_thread("ingest", settings):
        publish(clicks(400))
        broker.control("topic_delete", settings.topics.events.encode())
        broker.create_topics(settings)
        Sender(settings).send(settings.topics.events, clicks(50, first=400))
        eventually(lambda: outcomes(store) == {"applied": 450})


def test_events_that_retention_removed_unread_are_counted(settings, broker, store, publish):
    def one_user(count, first):
        return clicks(count, first, users=1)

    with in_thread("ingest", settings):
        publish(one_user(10, 0))
    sender = Sender(settings)
    ((partition, end),) = sender.send(settings.topics.events, one_user(30, 10)).items()
    sender.send(settings.topics.events, one_user(5, 40))
    broker.control(
        "partition_delete_records", settings.topics.events.encode(), partition, ctypes.c_int64(end)
    )
    with in_thread("ingest", settings):
        eventually(lambda: outcomes(store) == {"applied": 15, "lost": 30})


def test_an_emptied_redis_is_rebuilt_from_kafka(settings, store, publish):
    with in_thread("ingest", settings):
        publish(clicks(300))
        for node in store.connection.nodes():
            for key in list(node.scan_iter(f"{settings.namespace}:*")):
                node.delete(key)
        eventually(lambda: outcomes(store) == {"applied": 300})


def test_a_batch_that_faust_drops_is_fetched_again(settings, store, publish, monkeypatch):
    dropped, ingest = [], IngestApp._ingest

    async def lossy(self, batches):
        async def survivors():
            async for batch in batches:
                if dropped:
                    yield batch
                dropped.append(batch)

        await ingest(self, survivors())

    monkeypatch.setattr(IngestApp, "_ingest", lossy)
    with in_thread("ingest", settings):
        publish(clicks(100))
    assert outcomes(store) == {"applied": 100}


def test_an_error_in_the_agent_ends_the_worker_and_loses_nothing(settings, store, monkeypatch):
    Sender(settings).send(settings.topics.events, clicks(100))
    with monkeypatch.context() as patch:
        patch.setattr(Ingestor, "apply", lambda self, chunks: 1 / 0)
        with pytest.raises(ZeroDivisionError), in_thread("ingest", settings) as worker:
            eventually(worker.done)
    with in_thread("ingest", settings):
        eventually(lambda: outcomes(store) == {"applied": 100})


def test_a_consumer_that_silently_stops_fetching_ends_the_worker(settings, monkeypatch):
    async def hang(self, fetch, positions):
        await asyncio.sleep(3600)

    monkeypatch.setattr(Fetcher, "_gather", hang)
    with pytest.raises(Stalled), in_thread("ingest", with_options(settings, stall_seconds=2)) as worker:
        eventually(worker.done)


def test_an_error_that_the_consumer_never_gets_past_is_named_as_it_ends_the_worker(settings, monkeypatch):
    async def fail(self, fetch, positions):
        raise KafkaError("Unexpected exception in heartbeat task")

    monkeypatch.setattr(Fetcher, "_gather", fail)
    impatient = with_options(settings, stall_seconds=5)
    with pytest.raises(Stalled, match="in heartbeat task"), in_thread("ingest", impatient) as worker:
        eventually(worker.done)
