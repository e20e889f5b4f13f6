"""The embedded broker as `up` runs it, with real producers, a real ingest and a real Redis."""

import asyncio
import json
import os
import socket
import struct
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from aiokafka import AIOKafkaProducer
from confluent_kafka import Consumer, Producer, TopicPartition
from msgspec.structs import replace

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.sender import Sender
from stream_rec.kafka.topics import Admin, Partition
from stream_rec.live.shared_settings.record import change_record
from stream_rec.local.broker_process import BrokerProcess
from stream_rec.local.front import batches, wire
from stream_rec.local.front.mock import CAPACITY
from stream_rec.settings import Settings
from stream_rec.store import Store
from stream_rec.store.ledger import Commit
from tests.support.polling import eventually
from tests.support.records import batch_of, clicks, outcomes
from tests.support.roles import in_thread


class Rig:
    """A broker with one partition of events, and no ingest."""

    def __init__(self, folder, group, redis_url):
        options = {"partitions": 1, "session_timeout_seconds": 2}
        settings = Settings(redis=redis_url, namespace=f"test-{uuid.uuid4().hex[:10]}", kafka_options=options)
        self.folder, self.broker = folder, BrokerProcess(folder, group, settings)
        self.settings = self.broker.settings
        self.topic, self.store = settings.topics.events, Store(settings).open()
        self.partition = Partition(self.topic, 0)

    @contextmanager
    def killed(self):
        self.broker.process.kill()
        self.broker.process.wait()
        yield
        self.broker.start()

    def client(self, kind, **options):
        return kind({"bootstrap.servers": self.settings.kafka, "log_level": 0} | options)

    def end(self):
        return Admin(self.settings, 60).ends([self.partition])[self.partition]

    def values(self, topic=None):
        found = []
        with closing(self.client(Consumer, **{"group.id": "test", "enable.partition.eof": True})) as consumer:
            consumer.assign([TopicPartition(topic or self.topic, 0, -2)])
            while not (message := consumer.poll(60)).error():
                found.append(message.value())
        return found

    def connect(self):
        host, port = self.settings.kafka.split(":")
        return socket.create_connection((host, int(port)), timeout=60)

    def produce(self, batch, partition=None):
        """The error code and offset for one batch, sent as it is on a new connection."""
        with self.connect() as connection:
            connection.sendall(wire.sized(wire.produce_request((partition or self.partition, batch))))
            return wire.read_produce_answer(answer(connection))[0]

    def mark(self, offset):
        """Tell Redis what ingest would, once it has applied the records before this offset."""
        name = Admin(self.settings, 60).describe([self.topic])[self.topic].partition_id(0, [])
        commits = [Commit(view) for view in self.store.views([name])]
        for commit in commits:
            commit.advance({name: offset})
        self.store.commit(commits)
        self.store.progress.announce({name: offset})


@pytest.fixture
def rig(tmp_path, process_group, redis_url):
    rig = Rig(tmp_path / "broker", process_group, redis_url)
    yield rig
    rig.broker.stop()


def answer(connection):
    stream = connection.makefile("rb")
    return stream.read(int.from_bytes(stream.read(4)))


def timeless(count, first):
    """Distinct events of 2 kB that do not compress, with no timestamp of their own."""
    for n in range(first, first + count):
        event = {
            "user_id": f"u{n % 500}",
            "item_id": f"i{n}",
            "event": "click",
            "pad": os.urandom(1000).hex(),
        }
        yield json.dumps(event).encode()


def test_bursts_are_held_back_and_survive_kills_and_each_event_counts_once(rig):
    """Two idempotent producers put 24 MB on a partition that holds 5. Ingest starts once they are stuck."""
    count, acknowledged = 6000, []

    def with_librdkafka():
        producer = rig.client(Producer, **{"enable.idempotence": True, "batch.size": 100_000})
        for value in timeless(count, 0):
            producer.produce(rig.topic, value, on_delivery=lambda error, _: acknowledged.append(error))
        assert producer.flush(120) == 0

    async def with_aiokafka():
        options = {"enable_idempotence": True, "request_timeout_ms": 120_000}
        async with AIOKafkaProducer(bootstrap_servers=rig.settings.kafka, **options) as producer:
            await asyncio.gather(*[await producer.send(rig.topic, one) for one in timeless(count, count)])

    with ThreadPoolExecutor(2) as pool:
        sending = [
            pool.submit(with_librdkafka),
            pool.submit(asyncio.run, asyncio.wait_for(with_aiokafka(), 180)),
        ]
        eventually(lambda: rig.end() > 2300, 120)
        with rig.killed():
            pass
        assert rig.end() < CAPACITY / 2000
        with in_thread("ingest", rig.settings):
            eventually(lambda: outcomes(rig.store).get("applied", 0) > 3000, 120)
            with rig.killed():
                pass
            for one in sending:
                one.result(120)
            eventually(lambda: outcomes(rig.store).get("applied") == 2 * count, 120)
    assert acknowledged == [None] * count
    assert outcomes(rig.store) == {"applied": 2 * count}
    assert rig.end() == 2 * count
    eventually(lambda: sum(file.stat().st_size for file in rig.folder.rglob("*.batches")) < 1.5 * CAPACITY)


def test_a_restart_keeps_the_ids_the_offsets_and_the_memory_of_what_was_sent(rig):
    first, second = batch_of(b"a", None, producer=7, sequence=0), batch_of(b"c", producer=7, sequence=2)
    restamped = batch_of(b"a", None, producer=7, sequence=0, millis=2000)
    assert [rig.produce(one) for one in (first, second, restamped)] == [(0, 0), (0, 2), (0, 0)]
    Sender(rig.settings, 60).send(rig.settings.topics.dead_letters, [(None, b"letter")])
    other = rig.client(Producer)
    other.produce("another-topic", b"other", partition=0)
    assert other.flush(60) == 0
    topics = [*rig.settings.input_topics, "another-topic"]
    described = Admin(rig.settings, 60).describe(topics)
    with rig.killed():
        [file] = (rig.folder / "topics" / f"{rig.topic}-0").glob("*0000.batches")
        with file.open("ab") as spool:
            spool.write(batch_of(b"torn")[:-3] + bytes(4096))
    admin = Admin(rig.settings, 60)
    assert admin.in_memory and admin.describe(topics) == described
    assert [rig.produce(one) for one in (second, batch_of(b"d"), batch_of(b"d"))] == [(0, 2), (0, 3), (0, 4)]
    assert rig.produce(batch_of(b"e", producer=7, sequence=2)) == (0, 5)  # another producer, with the same id
    assert rig.values() == [b"a", None, b"c", b"d", b"d", b"e"]
    assert rig.values(rig.settings.topics.dead_letters) == [b"letter"]
    assert rig.values("another-topic") == [b"other"]


def test_a_topic_is_paced_for_as_long_as_the_live_settings_make_it_an_input(rig):
    def read_by_ingest(*topics):
        values = {"events": {"topics": dict.fromkeys(topics, "")}}
        change_record(rig.store, lambda record: replace(record, values=values, by="test"))

    def refused():
        try:
            sender.send(topic, [(b"key", os.urandom(900_000))])
        except KafkaUnavailable:
            return True

    topic, sender = "t" * 200, Sender(rig.settings, 1.5)
    rig.client(Producer).list_topics(topic, 60)
    read_by_ingest(topic)
    eventually(refused, 60)
    read_by_ingest()
    eventually(lambda: not refused(), 60)


def test_offsets_that_redis_has_passed_are_never_used_again(rig):
    """As after a power cut that spared Redis's file and took the spool's end."""
    rig.produce(batch_of(b"a"))
    rig.mark(2**31 + 5)
    with rig.killed():
        pass
    assert rig.produce(batch_of(b"b")) == (0, 2**31 + 5)
    with rig.killed():
        pass
    assert rig.produce(batch_of(b"c")) == (0, 2**31 + 6)
    assert rig.values() == [b"b", b"c"]


def test_only_committed_transactions_are_read_and_one_can_span_a_kill(rig):
    producer = rig.client(Producer, **{"transactional.id": "shop"})
    producer.init_transactions(60)

    def send(first):
        for key, value in clicks(10, first):
            producer.produce(rig.topic, value, key)
        assert producer.flush(60) == 0

    producer.begin_transaction()
    send(0)
    producer.abort_transaction(60)
    producer.begin_transaction()
    send(10)
    with rig.killed():
        pass
    send(20)
    assert rig.values() == []
    producer.commit_transaction(60)
    assert rig.values() == [value for _, value in clicks(20, 10)]
    assert not list((rig.folder / "transactions").iterdir())


def test_a_commit_that_a_kill_cut_short_is_finished(rig):
    producer, values = rig.client(Producer, **{"transactional.id": "shop"}), list(timeless(3500, 0))
    producer.init_transactions(60)
    producer.begin_transaction()
    for value in values:
        producer.produce(rig.topic, value)
    committing = threading.Thread(target=producer.commit_transaction, args=[120])
    committing.start()
    eventually(lambda: rig.end() > 1900, 60)  # and there it waits for room
    with rig.killed():
        pass
    assert rig.end() < 3500
    rig.mark(rig.end())
    committing.join()
    assert rig.end() == 3500
    assert rig.values()[-1000:] == values[-1000:]


def test_what_ingest_could_not_read_is_refused_and_a_waiting_fetch_is_woken(rig):
    good = batch_of(b"value")
    miscounted = batches.as_committed(good[:57] + struct.pack(">i", 2) + good[61:])  # with a right checksum
    for bad in (b"", good[:-1], good[:-1] + b"!", good + good, miscounted):
        assert rig.produce(bad)[0] == wire.Code.INVALID_RECORD
    assert rig.produce(batch_of(bytes(CAPACITY)))[0] == wire.Code.MESSAGE_TOO_LARGE
    for unknown in (Partition(rig.topic, 1), Partition("../up", 0), Partition("absent", 0)):
        assert rig.produce(good, unknown)[0] == wire.Code.UNKNOWN_TOPIC_OR_PARTITION
    for junk in (b"GET / HTTP/1.1\r\n\r\n", wire.sized(b"\0\0\0\3"), wire.sized(b"\x7f" * 30)):
        with rig.connect() as connection:
            connection.sendall(junk)
            assert connection.recv(1) == b""

    name = rig.topic.encode()
    fetch = struct.pack(">hhihiiiibih", wire.FETCH, 4, 1, -1, -1, 600_000, 1, 2**20, 0, 1, len(name)) + name
    with rig.connect() as connection:
        connection.sendall(wire.sized(fetch + struct.pack(">iiqi", 1, 0, 0, 2**20)))
        time.sleep(0.1)  # so that the fetch is likely to be waiting, which is the case of interest
        assert rig.produce(good) == (0, 0)
        assert b"value" in answer(connection)
    assert rig.produce(batch_of(*[None] * 60)) == (0, 1)
