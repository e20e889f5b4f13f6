"""A team's own topics, read together by a worker that is killed."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Producer

from stream_rec.kafka.dead_letters import read_letters
from stream_rec.kafka.topics import Admin
from stream_rec.live.catalogue import scan_items
from stream_rec.live.users.export import export_user
from stream_rec.store import Store
from tests.support.maven import class_path, java
from tests.support.polling import eventually
from tests.support.records import START
from tests.support.registry import MockRegistry, framed
from tests.support.roles import spawn

pytestmark = pytest.mark.kafka

VISITORS, PLAYS, PRODUCTS = 400, 6000, 1500
MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
FIRST = {"listener": "string", "track": "long", "at": MILLIS}
SECOND = FIRST | {"share": ["null", "double"], "listener": ["null", "string"], "device": "string"}


def segment(visitor):
    """Three events, two records to ignore and one to reject."""

    def call(kind, step, **more):
        ids = {"anonymousId": f"a{visitor}", "userId": f"u{visitor}" if step > 1 else None}
        return {"type": kind, "messageId": f"m{step}", "timestamp": START + 60 * step, **ids, **more}

    order = {"products": [{"product_id": visitor}, {"product_id": visitor + 1}]}
    return [
        call("page", 0),
        call("track", 1, event="Product Viewed", properties={"product_id": visitor}),
        call("identify", 2),
        call("track", 3, event="Order Completed", properties=order),
        call("track", 4, event="Product Added", properties={}),
    ]


def plays(registry):
    """Written by Java's Avro library, half of them after the schema has changed."""
    schemas = [
        {"type": "record", "name": "Play", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
        for fields in (FIRST, SECOND)
    ]
    numbers, lines = [registry.register(schema) for schema in schemas], []
    for n in range(PLAYS):
        newer = {"listener": None, "device": f"d{n % 300}", "share": {"double": 0.9}} if n % 2 else {}
        play = {"listener": f"l{n % 300}", "track": n % 97, "at": (START + 60 * n) * 1000} | newer
        lines.append(f"{json.dumps(schemas[n % 2])}\t{json.dumps(play)}\n")
    path = class_path("org.apache.avro:avro:1.12.0", "org.slf4j:slf4j-nop:2.0.13")
    writer = java(path, Path(__file__).with_name("AvroWriter.java"))
    written = subprocess.run(writer, input="".join(lines), capture_output=True, text=True, check=True).stdout
    return [framed(numbers[n % 2], bytes.fromhex(line)) for n, line in enumerate(written.split())]


def debezium(product):
    """A row is created and repriced, and every third is then deleted."""
    row = {"id": product, "name": f"Product {product}", "price": 1}
    changes = [{"op": "c", "after": row}, {"op": "u", "before": row, "after": row | {"price": 2}}]
    return changes + ([] if product % 3 else [{"op": "d", "before": {"id": product}}, None])


def test_segment_avro_and_debezium_count_once_through_kills(make_settings, process_group, tmp_path):
    tracks, played, products = (f"{tmp_path.name}.{name}" for name in ("tracks", "plays", "products"))
    fields = {
        "user_id": ["listener", "device"],
        "item_id": "track",
        "timestamp": "at",
        "watch_ratio": "share",
    }
    with closing(MockRegistry()) as registry:
        settings = make_settings(
            sources={
                tracks: {"preset": "segment"},
                played: {"event": "watch", "fields": fields},
                products: {"preset": "debezium"},
            },
            kafka_options={
                "schema_registry": registry.url,
                "batch_records": 100,
                "session_timeout_seconds": 6,
            },
        )
        store = Store(settings).open()
        Admin(settings).ensure(settings.input_topics)
        producer = Producer({"bootstrap.servers": settings.kafka, "log_level": 0})
        encoded = plays(registry)

        def produce(part, parts=3):
            for visitor in range(part, VISITORS, parts):
                for call in segment(visitor):
                    producer.produce(tracks, json.dumps(call), f"a{visitor}")
            for n in range(part, PLAYS, parts):
                producer.produce(played, encoded[n], str(n))
            for product in range(part, PRODUCTS, parts):
                for change in debezium(product):
                    producer.produce(products, change and json.dumps(change), json.dumps({"id": product}))
            assert producer.flush(60) == 0

        def totals():
            counters = store.counters()
            # A visitor's event that had reached its user just before a kill is then counted as a duplicate.
            events = counters["applied"] + counters["duplicate"]
            return [events, *(counters[name] for name in ("rejected", "ignored", "items_applied"))]

        expected = [3 * VISITORS + PLAYS, VISITORS, 2 * VISITORS, 2 * PRODUCTS + 2 * (PRODUCTS // 3)]
        for part in range(3):
            produce(part)
            before = totals()[0]
            worker = spawn(process_group, "ingest", settings, tmp_path / "ingest.log")
            try:
                if part < 2:  # killed in the midst of its backlog
                    eventually(lambda before=before: totals()[0] > before, 120, interval=0.002)
                else:
                    eventually(lambda: sum(totals()) >= sum(expected), 120)
            finally:
                worker.kill()
                worker.wait()
        counters = store.counters()
        assert totals() == expected
        assert (counters["applied:watch"], counters["duplicate"]) == (PLAYS, counters["duplicate:view"])

    items = [item for page in scan_items(store) for item in page]
    assert {int(item.item_id): item.attributes for item in items if not item.deleted} == {
        product: {"price": 2} for product in range(PRODUCTS) if product % 3
    }
    for visitor in range(VISITORS):
        events = export_user(settings, store, f"u{visitor}", str)["events"]
        assert [event["event"] for event in events] == ["view", "purchase", "purchase"]
    assert [letter.topic for letter in read_letters(settings)] == [tracks] * VISITORS
