import json
import random
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

from stream_rec.kafka.schemas import unframer
from stream_rec.kafka.schemas.registry import RegistryUnavailable
from stream_rec.schema.events import BadRecord
from stream_rec.settings.kafka import KafkaSettings
from tests.support.inline import Inline
from tests.support.registry import MockRegistry, avro, framed


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


CLICK = record("Click", user_id="string", item_id="long")


@pytest.fixture
def registry():
    with closing(MockRegistry()) as server:
        yield server


@pytest.fixture
def unframe(registry):
    return unframer(KafkaSettings(schema_registry=registry.url))


def test_avro_logical_types_become_plain_values(registry, unframe):
    schema = record(
        "Row",
        id={"type": "string", "logicalType": "uuid"},
        at={"type": "long", "logicalType": "timestamp-millis"},
        day=["null", {"type": "int", "logicalType": "date"}],
        price={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    )
    row = {"id": UUID(int=1), "at": datetime(2024, 1, 1, tzinfo=UTC), "day": date(2024, 1, 1)}
    assert unframe(avro(registry.register(schema), schema, row | {"price": Decimal("-19.99")})) == {
        "id": str(UUID(int=1)),
        "at": 1704067200000,
        "day": 1704067200,
        "price": -19.99,
    }


def test_a_union_of_referenced_avro_types(registry, unframe):
    like = record("Like", who="string")
    registry.register(CLICK, subject="Click")
    registry.register(like, subject="Like")
    union = registry.register(["Click", "Like"], references=["Click", "Like"])
    for one in ({"user_id": "u", "item_id": 1}, {"who": "u"}):
        assert unframe(avro(union, [CLICK, like], one)) == one


def test_json_schema(registry, unframe):
    assert unframe(framed(registry.register({"type": "object"}, "JSON"), b'{"a": 1}')) == {"a": 1}


COMMON = """name: "common.proto" package: "shop" syntax: "proto3"
message_type { name: "Line" field { name: "sku" number: 1 type: TYPE_INT64 label: LABEL_OPTIONAL } }"""
ORDERS = """name: "orders.proto" package: "shop" syntax: "proto3"
dependency: "common.proto" dependency: "google/protobuf/timestamp.proto"
enum_type { name: "Kind" value { name: "VIEW" number: 0 } value { name: "PURCHASE" number: 1 } }
message_type { name: "Ping" field { name: "user" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL } }
message_type { name: "Outer" nested_type { name: "Order"
  field { name: "kind" number: 1 type: TYPE_ENUM type_name: ".shop.Kind" label: LABEL_OPTIONAL }
  field { name: "lines" number: 2 type: TYPE_MESSAGE type_name: ".shop.Line" label: LABEL_REPEATED }
  field { name: "at" number: 3 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
} }"""


def test_protobuf_with_imports_and_message_indexes(registry, unframe):
    common, orders = (text_format.Parse(t, descriptor_pb2.FileDescriptorProto()) for t in (COMMON, ORDERS))
    registry.register(common, "PROTOBUF", "common.proto")
    number = registry.register(orders, "PROTOBUF", references=["common.proto"])
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(common)
    pool.Add(orders)

    def message(name, **fields):
        return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))(**fields).SerializeToString()

    assert unframe(framed(number, b"\0" + message("shop.Ping", user="u"))) == {"user": "u"}
    order = message("shop.Outer.Order", lines=[{"sku": 2**60}], at={"seconds": 1700000000})
    two_indexes_1_and_0 = b"\x04\x02\x00"
    assert unframe(framed(number, two_indexes_1_and_0 + order)) == {
        "kind": "VIEW",
        "lines": [{"sku": 2**60}],
        "at": 1700000000,
    }
    with pytest.raises(BadRecord, match="does not fit"):
        unframe(framed(number, b"\x02\x0a" + order))


def test_damaged_records_are_bad_records_and_ask_the_registry_little(registry, unframe):
    rng, good = random.Random(0), avro(registry.register(CLICK), CLICK, {"user_id": "ann", "item_id": 7})
    for raw in (b"\0", good[:-1], good + b"x", *[framed(99, b"")] * 50):
        with pytest.raises(BadRecord):
            unframe(raw)
    assert registry.requests == 2
    for _ in range(500):
        try:
            assert unframe(good[:5] + rng.randbytes(rng.randrange(12))).keys() == {"user_id", "item_id"}
        except BadRecord as error:
            assert error.code == "malformed"


def test_credentials_are_sent_and_never_shown():
    with closing(MockRegistry("key:s3cret")) as registry:
        raw = framed(registry.register({}, "JSON"), b"{}")
        options = {"schema_registry": registry.url, "schema_registry_username": "key"}
        assert unframer(KafkaSettings(**options, schema_registry_password="s3cret"))(raw) == {}
        with pytest.raises(RegistryUnavailable, match="Unauthorized") as refused:
            unframer(KafkaSettings(**options, schema_registry_password="wr0ng"))(raw)
    assert "wr0ng" not in str(refused.value)


def test_schemas_evolve_and_ingest_waits_while_the_registry_is_away(registry, make_settings):
    fields = {"user_id": ["user_id", "member"]}
    system = Inline(
        make_settings(
            kafka_options={"schema_registry": registry.url},
            sources={"clicks": {"event": "click", "fields": fields}},
        )
    )
    newer = record("Click", event=["null", "string"], item_id="string", member="string")
    old = avro(registry.register(CLICK), CLICK, {"user_id": "ann", "item_id": 1})
    new = avro(registry.register(newer), newer, {"event": "like", "item_id": "2", "member": "ann"})
    plain = json.dumps({"user_id": "bo", "item_id": 3}).encode()
    chunk = system.chunk([b"{broken", old, new, plain, framed(77, b"")], "clicks")
    for registry.failure in ("hang up", (500, {"error_code": 50001}), (404, "a proxy's page"), (200, [])):
        with pytest.raises(RegistryUnavailable):
            system.ingestor.apply([chunk])
    assert (system.totals(), system.letters) == ((0, 0, 0), [])
    registry.failure = None
    system.ingestor.apply([chunk])
    assert (system.totals(), system.store.counters()["applied:like"]) == ((3, 0, 2), 1)
    assert [letter.code for letter in system.letters] == ["malformed", "unknown_schema"]


def test_without_a_registry_the_dead_letter_names_the_setting(make_settings):
    system = Inline(make_settings(sources={"clicks": {}}))
    system.send([framed(1, b"x")], "clicks")
    assert "kafka_options.schema_registry" in system.letters[0].reason
