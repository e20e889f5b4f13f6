import base64
import json
import random

import pytest
from pydantic import ValidationError

from stream_rec.schema.changes import Erase, Merge, SetAttributes, SetInterests
from stream_rec.schema.items import Interests, Item
from stream_rec.settings import Settings
from stream_rec.settings.events import kind_of
from stream_rec.settings.sources import SourceSettings
from stream_rec.sources.files import ReadOptions, read_items
from stream_rec.sources.presets import PRESETS
from stream_rec.sources.topics import EntryReader, EventReader, Records

PRODUCED = 1_750_000_000.0
AT, SECONDS = "2024-02-01T10:00:00.000Z", 1706781600.0


def records(*values, keys=(), headers=()):
    encoded = [json.dumps(value).encode() if isinstance(value, dict) else value for value in values]
    return Records(encoded, keys or [None] * len(values), [PRODUCED] * len(values), headers)


class Read:
    def __init__(self, source, *values, headers=(), **settings):
        settings = Settings(sources={"t": source} if source is not None else {}, **settings)
        self.batch, rejections, self.merges = EventReader(settings, "t").read(
            records(*values, headers=headers)
        )
        names = {kind_of(name): name for name in settings.signals.weights}
        kinds = map(names.get, self.batch.kinds.tolist())
        self.events = list(zip(self.batch.users, self.batch.items, kinds, strict=True))
        self.rejections = [(one.position, one.code, one.user) for one in rejections]


def track(event, user="u", **properties):
    ids = {"userId": user, "anonymousId": "a", "messageId": f"m-{event}"}
    return {"type": "track", "event": event, "timestamp": AT, "properties": properties, **ids}


def test_the_short_form_maps_a_producers_names_and_ours_still_work():
    events = {"fields": {"user_id": "actor.id", "timestamp": "ts"}, "names": {"play": "click"}}
    theirs = {"actor": {"id": 7}, "item_id": "i", "event": "play", "ts": 1e9}
    read = Read(None, theirs, {"user_id": "u", "item_id": "j"}, events=events | {"topics": {"t": "like"}})
    assert (read.events, read.batch.times.tolist()) == (
        [("7", "i", "click"), ("u", "j", "like")],
        [1e9, PRODUCED],
    )


def test_paths_fall_back_and_each_element_is_an_event_of_its_own():
    source = {
        "each": "order.lines",
        "fields": {"user_id": ["member", "device.id"], "item_id": ["sku", "page.skus.0"], "event": "kind"},
        "names": {"Paid": "purchase"},
        "ignore": ["ping"],
    }
    lines = [{"sku": "a", "quantity": 2}, {"sku": "a"}, {"name": "no id"}, "c"]
    read = Read(
        source,
        {"member": "", "device": {"id": "d"}, "kind": "PAID", "event_id": 9, "order": {"lines": lines}},
        {"member": "m", "kind": "view", "page": {"skus": ["b"]}, "order": {"lines": []}},
        {"member": "m", "kind": "Ping", "order": {"lines": lines}},
        {"member": "m", "kind": "dance", "sku": "a"},
        b"[]",
    )
    assert read.events == [*(("d", item, "purchase") for item in "aac"), ("m", "b", "view")]
    assert (read.batch.positions.tolist(), read.batch.quantities.tolist()) == ([0, 0, 0, 1], [2, 0, 0, 0])
    assert len(set(read.batch.id_hashes[:3].tolist())) == 3
    assert read.rejections == [
        (0, "invalid", "d"),
        (2, "ignored", "m"),
        (3, "unknown_event", "m"),
        (4, "invalid", None),
    ]


def test_segment():
    identify = {"type": "identify", "userId": "u", "anonymousId": "a", "timestamp": AT}
    values = [
        track("Product Viewed", None, product_id="p", position=3),
        track("Order Completed", products=[{"product_id": "p", "quantity": 2}, {"product_id": "q"}]),
        track("Product Reviewed", product_id="p", rating="5"),
        track("Video Content Playing", asset_id="v", position=30, total_length=120),
        track("Checkout Started", products=[{"product_id": "p"}]),
        track("Signed Up"),
        {"type": "page", "anonymousId": "a"},
        identify,
        identify | {"userId": None},
        identify | {"type": "alias", "previousId": "old", "timestamp": "2025-06-15T20:00:00Z"},
        track("Product Stroked", product_id="p"),
        track("Product Added"),
    ]
    read = Read({"preset": "segment"}, *values)
    assert [event[:2] for event in read.events] == [
        ("a", "p"),
        ("u", "p"),
        ("u", "q"),
        ("u", "p"),
        ("u", "v"),
    ]
    assert [event[2] for event in read.events] == ["view", "purchase", "purchase", "rating", "watch"]
    assert (read.batch.values.tolist()[3:], set(read.batch.times)) == ([1, 0.25], {SECONDS})
    assert [code for _, code, _ in read.rejections] == ["ignored"] * 6 + ["unknown_event", "invalid"]
    assert read.merges == [Merge("u", SECONDS, "a"), Merge("u", PRODUCED, "old")]
    assert Read({"preset": "segment", "ignore": ["page", "identify"]}, identify).merges == read.merges[:1]
    assert Read({"preset": "segment", "merge_on": []}, identify).merges == []


def test_a_users_own_names_come_before_a_presets():
    values = [
        track("Product Viewed", product_id="p"),
        track("Checkout Started", products=[{"product_id": "p"}]),
    ]
    read = Read(
        {"preset": "segment", "names": {"Checkout Started": "cart"}},
        *values,
        signals={"weights": {"Product Viewed": 0.4}},
    )
    assert [event[2] for event in read.events] == ["product viewed", "cart"]


def test_ga4():
    def row(name, *ids, **more):
        items = [{"item_id": item, "quantity": "1"} for item in ids]
        ids = {"user_id": None, "user_pseudo_id": "1.2"}
        return {"event_name": name, "event_timestamp": "1706781600000000", "items": items, **ids, **more}

    video = [{"key": "video_id", "value": {"string_value": "v", "int_value": None}}]
    read = Read(
        {
            "preset": "ga4",
            "fields": {"item_id": ["item_id", "event_params.video_id"]},
            "names": {"video_start": "watch"},
        },
        row("purchase", "a", "(not set)", "b"),
        row("click"),
        row("refund", "a"),
        row("video_start", user_id="u", event_params=video),
    )
    assert read.events == [("1.2", "a", "purchase"), ("1.2", "b", "purchase"), ("u", "v", "watch")]
    assert ([code for _, code, _ in read.rejections], set(read.batch.times)) == (["ignored"] * 2, {SECONDS})


def test_snowplow_lines_and_the_json_of_its_sdks():
    def described(name, data):
        return {
            "schema": f"iglu:com.snowplowanalytics.snowplow.ecommerce/{name}/jsonschema/1-0-2",
            "data": data,
        }

    def line(cells):
        cells = {6: "e1", 15: "d", 124: "2024-02-01 10:00:00.000"} | cells
        return "\t".join(cells.get(place, "") for place in range(131)).encode()

    action = json.dumps({"data": described("snowplow_ecommerce_action", {"type": "transaction"})})
    products = json.dumps({"data": [described("product", {"id": item, "quantity": 2}) for item in "ab"]})
    as_json = {
        "collector_tstamp": AT,
        "user_id": "u",
        "event": "unstruct",
        "unstruct_event_com_snowplowanalytics_snowplow_ecommerce_snowplow_ecommerce_action_1": {
            "type": "product_view"
        },
        "contexts_com_snowplowanalytics_snowplow_ecommerce_product_1": [{"id": "c"}],
    }
    read = Read(
        {"preset": "snowplow"},
        line({5: "unstruct", 52: products, 58: action, 126: "snowplow_ecommerce_action"}),
        line({5: "transaction", 126: "transaction"}),
        line({5: "transaction_item", 6: "e2", 12: "u", 68: "z", 72: "3", 126: "transaction_item"}),
        as_json,
    )
    assert read.events == [
        ("d", "a", "purchase"),
        ("d", "b", "purchase"),
        ("u", "z", "purchase"),
        ("u", "c", "view"),
    ]
    assert (read.batch.quantities.tolist(), set(read.batch.times)) == ([2, 2, 3, 0], {SECONDS})
    assert read.rejections == [(1, "ignored", "d")]


def test_cloudevents_in_both_modes_are_the_same_event():
    envelope = {"specversion": "1.0", "type": "com.shop.liked", "source": "/web", "id": "1", "time": AT}
    data = {"userId": "u", "item_id": "a"}
    read = Read(
        {"preset": "cloudevents", "names": {"com.shop.liked": "like"}},
        envelope | {"data": data},
        envelope | {"data_base64": base64.b64encode(json.dumps(data).encode()).decode()},
        data,
        envelope | {"data": data, "source": "/app"},
        headers=[(), (), [(f"ce_{name}", text.encode()) for name, text in envelope.items()], ()],
    )
    assert (read.events, set(read.batch.times)) == ([("u", "a", "like")] * 4, {SECONDS})
    assert (read.batch.id_hashes == read.batch.id_hashes[0]).tolist() == [True, True, True, False]


def change(op, before=None, after=None):
    return {"op": op, "before": before, "after": after, "source": {"ts_ms": SECONDS * 1000}}


def catalogue(source, *values, keys=()):
    """The item after each record, and the rejections."""
    changes, rejections = EntryReader(SourceSettings(**source)).items(records(*values, keys=keys))
    states = [None]
    for one in changes.values():
        states.append(one.applied_to(states[-1]))
    return states[1:], [(one.position, one.code) for one in rejections]


@pytest.mark.parametrize(
    ("source", "flags", "hidden"),
    [
        ({}, {"status": "draft"}, True),
        ({}, {"status": "Published", "is_archived": "no"}, False),
        ({}, {"status": "active", "is_archived": "Y"}, True),
        ({}, {"status": "second hand"}, False),
        ({"attributes": {"stage": "status"}}, {"status": "draft"}, False),
        ({"fields": {"visible": ["state", "in_shop"]}}, {"state": "live", "in_shop": "no"}, True),
        ({"fields": {"visible": ["state", "in_shop"]}}, {"state": "live", "in_shop": "yes"}, False),
    ],
)
def test_a_catalogue_topic_and_a_file_hide_the_same_items(tmp_path, source, flags, hidden):
    row, source = {"id": "mug", "title": "Mug"} | flags, source | {"into": "items"}
    (tmp_path / "items.jsonl").write_text(json.dumps(row))
    settings = Settings(sources={"t": source})
    [in_file] = read_items(tmp_path / "items.jsonl", ReadOptions(source="t"), settings).catalogue()
    [in_topic], _ = catalogue(source, row)
    assert in_topic.hidden == in_file.hidden == hidden


def test_a_mapped_flag_with_an_unknown_word_is_rejected():
    source = {"into": "items", "fields": {"visible": "state"}}
    assert catalogue(source, {"id": "mug", "state": "on order"}) == ([], [(0, "invalid")])


def test_records_read_together_give_what_each_gives_alone(monkeypatch):
    monkeypatch.setattr("stream_rec.sources.topics._RECORDS_AT_ONCE", 20)
    rng, source = random.Random(0), {"preset": "segment"}
    odd = [None, "", 7, "7", 1.5, [], {"a": 1}, "é" * 200, 1_700_000_000_123, "2024-02-01", -1]

    def call():
        name = rng.choice(["Product Viewed", "Order Completed", "Product Reviewed", "page", "identify", "x"])
        basket = {"products": [{"product_id": "a"}, "b"]} if rng.random() < 0.1 else {}
        record = track(name, product_id="p", rating=4, quantity=2, **basket)
        for part in (record, record["properties"]):
            if rng.random() < 0.1:
                part[rng.choice(list(part))] = rng.choice(odd)
        return record

    def outcome(read):
        numbers = zip(
            read.batch.times, read.batch.values, read.batch.quantities, read.batch.id_hashes, strict=True
        )
        return list(zip(read.events, numbers, strict=True)), [one[1:] for one in read.rejections], read.merges

    calls = [call() for _ in range(300)]
    alone = [outcome(Read(source, one)) for one in calls]
    together = outcome(read := Read(source, *calls))
    assert sorted({*read.batch.positions.tolist(), *(one[0] for one in read.rejections)}) == list(range(300))
    assert all(together) and together == tuple(
        [x for one in part for x in one] for part in zip(*alone, strict=True)
    )


def test_debezium_keeps_a_catalogue_as_its_table_is():
    row = {"id": 7, "name": "Mug", "description": "Long", "price": 5, "live": 1, "blob": {"a": 1}}
    unchanged = {"description": "__debezium_unavailable_value", "price": None, "live": 0, "expires_at": 20000}
    unchanged["published_at"] = -1
    states, rejections = catalogue(
        {"preset": "debezium", "fields": {"visible": "live"}},
        change("r", after=row),
        change("u", row, row | unchanged),
        change("d", {"id": 7, "name": ""}),
        None,
        change("c", after={"id": 7, "name": None}),
        {"id": 7, "__deleted": "true"},
        change("t"),
        change("m"),
        keys=[b'{"schema": {}, "payload": {"id": 7}}'] * 8,
    )
    mug, gone = Item("7", "Mug", "Long", attributes={"price": 5}), Item("7", deleted=True)
    assert states == [
        mug,
        Item("7", "Mug", "Long", hidden=True, expires_at=1728000000, published_at=-86400),
        gone,
        gone,
        Item("7"),
        gone,
    ]
    assert rejections == [(6, "invalid"), (7, "ignored")]


def test_debezium_decimals_and_a_deletion_that_lacks_the_id():
    price = {"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    row = {"id": 1, "sku": "s", "price": "B88=", "weight": {"scale": 1, "value": "Dw=="}}
    wrapped = {
        "schema": {"fields": [{"field": "after", "fields": [price]}]},
        "payload": change("c", after=row),
    }
    source = {"preset": "debezium", "fields": {"item_id": "sku"}}
    [item], rejections = catalogue(source, wrapped, change("d", {"id": 1}), None, keys=[b'{"id": 1}'] * 3)
    assert item == Item("s", attributes={"id": 1, "price": 19.99, "weight": 1.5})
    assert rejections == [(1, "invalid"), (2, "ignored")]


def test_debeziums_marker_means_nothing_without_its_preset():
    row = {"id": 1, "item_id": 1, "user_id": 1, "event": "click", "__deleted": "false"}
    assert (len(Read({}, row).events), catalogue({"into": "items"}, row)[0][0].deleted) == (1, False)


def test_a_users_table_gives_facts_and_keeps_contact_details_out():
    row = {"id": 1, "country": "FR", "kids": None, "email": "e", "password_hash": "h", "last_name": "n"}

    def users(**source):
        values = records(change("c", after=row | {"tags": ["jazz"]}), change("d", row))
        return list(
            EntryReader(SourceSettings(preset="debezium", into="users", **source)).users(values)[0].values()
        )

    interests = SetInterests("1", PRODUCED, Interests(("jazz",)))
    assert users() == [
        [interests, SetAttributes("1", PRODUCED, {"country": "FR", "kids": None})],
        [Erase("1", PRODUCED)],
    ]
    assert users(attributes={"mail": "email"})[0][1].attributes == {"mail": "e"}


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({"t": {"fields": {"title": "name"}}}, "'title' is no field of events"),
        ({"t": {"into": "items", "each": "rows"}}, "each has no meaning"),
        ({"t": {"names": {"tap": "clik"}}}, "'clik' has no weight"),
        ({"rec.events": {}}, "our own topic"),
        ({"no topic": {}}, "pattern"),
    ],
)
def test_a_mapping_that_cannot_work_is_refused(sources, message):
    with pytest.raises(ValidationError, match=message):
        Settings(sources=sources)


@pytest.mark.parametrize("preset", PRESETS)
def test_no_record_raises_and_each_is_accounted_for(preset):
    rng = random.Random(preset)
    paths = [path for paths in PRESETS[preset].fields.values() for path in paths] + [
        PRESETS[preset].each or ""
    ]
    keys = [step for path in paths for step in path.split(".")]
    keys += ["op", "after", "before", "schema", "payload", "fields", "field", "scale", "value", "data_base64"]
    keys += ["id", "user_id", "item_id", "event", "deleted", "visible", "attributes", "specversion", "key"]

    def value(depth):
        if depth == 3 or (depth and rng.random() < 0.4):
            return {rng.choice(keys): value(depth - 1) for _ in range(rng.choice([2, 9]))}
        if depth and rng.random() < 0.2:
            return [value(depth - 1) for _ in range(rng.randrange(3))]
        return rng.choice([None, "", "c", "d", "click", "identify", "[", 1, -1.5, 10**30, True])

    sample = records(*(value(3) for _ in range(400)), None, keys=[b'{"id": []}'] * 401)
    settings = Settings(sources={"t": {"preset": preset, "into": "events"}})
    batch, rejections, _ = EventReader(settings, "t").read(sample)
    assert {*batch.positions.tolist(), *(one.position for one in rejections)} == set(range(401))
    for into in ("items", "users"):
        read, rejections = getattr(EntryReader(SourceSettings(preset=preset, into=into)), into)(sample)
        assert len(read) + len(rejections) == 401
