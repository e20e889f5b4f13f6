import json
import random
import time
from datetime import UTC, datetime

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_rec.schema.events import MAX_EVENT_BYTES, EventParser
from stream_rec.settings import Settings
from stream_rec.settings.events import kind_of
from stream_rec.signals.encode import to_records

PARSER = EventParser(Settings())
CLICK = {"user_id": "u", "item_id": "i", "event": "click", "timestamp": 1_700_000_000}


def parse(*records, parser=PARSER):
    values = [json.dumps(record).encode() if isinstance(record, dict) else record for record in records]
    return parser.parse_records(values, [1234.5] * len(values))


def test_json_and_msgpack_give_the_same_record():
    batch, rejections = parse(CLICK, msgpack.packb(CLICK))
    first, second = to_records(batch, 2e9)
    assert not rejections
    assert first == second


@pytest.mark.parametrize(
    "spelling",
    [
        1_700_000_000.25,
        1_700_000_000_250,
        1_700_000_000_250_000,
        1_700_000_000_250_000_000,
        "1700000000.25",
        "2023-11-14T22:13:20.250Z",
        "2023-11-14 22:13:20.25",
        "2023-11-15T00:13:20.250+02:00",
    ],
)
def test_every_spelling_of_a_time_is_the_same_time(spelling):
    assert parse(CLICK | {"timestamp": spelling})[0].times.tolist() == [1_700_000_000.25]


def test_a_msgpack_timestamp_and_a_missing_one():
    stamped = msgpack.packb(CLICK | {"timestamp": datetime.fromtimestamp(1e9, UTC)}, datetime=True)
    assert parse(stamped, CLICK | {"timestamp": None})[0].times.tolist() == [1e9, 1234.5]


def test_ids_become_text_and_are_never_retyped():
    ids = [42, "42", "007", -6411371239765052331, 10**30, "a b/+&:{}*😀", "é" * 128]
    batch, _ = parse(*(CLICK | {"user_id": one, "item_id": one} for one in ids))
    assert batch.users == batch.items == [str(one) for one in ids]


@pytest.mark.parametrize(
    ("fields", "value"),
    [
        ({"event": "watch", "watch_ratio": 0.4}, 0.4),
        ({"event": "watch", "watch_ratio": 2.5}, 1),
        ({"event": "watch", "watched_seconds": 30, "duration_seconds": 120}, 0.25),
        ({"event": " Watch"}, 0.5),
        ({"event": "rating", "rating": "4"}, 0.75),
        ({"event": "dwell", "dwell_seconds": 30}, 0.5),
    ],
)
def test_values(fields, value):
    assert parse(CLICK | fields)[0].values.tolist() == [value]


BAD = {
    "null": (None, "empty"),
    "broken json": (b'{"user_id": "u", ', "malformed"),
    "broken msgpack": (msgpack.packb(CLICK)[:-3], "malformed"),
    "not utf-8": (b'{"user_id":"\xff","item_id":"i","event":"click"}', "malformed"),
    "huge msgpack map": (b"\xdf\xff\xff\xff\xff", "malformed"),
    "array": (b"[1]", "invalid"),
    "deep json": (b'{"x":' + b"[" * 60_000, "malformed"),
    "deep msgpack": (b"\x81\xa1x" + b"\x91" * 60_000, "malformed"),
    "oversize": (CLICK | {"x": "y" * MAX_EVENT_BYTES}, "too_large"),
    "no user": ({"item_id": "i", "event": "click"}, "invalid"),
    "no event": ({"user_id": "u", "item_id": "i"}, "invalid"),
    "empty id": (CLICK | {"item_id": ""}, "invalid"),
    "long id": (CLICK | {"user_id": "é" * 129}, "invalid"),
    "true id": (CLICK | {"user_id": True}, "invalid"),
    "fractional id": (CLICK | {"user_id": 1.5}, "invalid"),
    "rounded id": (CLICK | {"user_id": 6.411371239765052e18}, "invalid"),
    "unknown event": (CLICK | {"event": "cancel"}, "unknown_event"),
    "nan ratio": (msgpack.packb(CLICK | {"event": "watch", "watch_ratio": float("nan")}), "bad_value"),
    "negative ratio": (CLICK | {"event": "watch", "watch_ratio": -0.1}, "bad_value"),
    "no duration": (CLICK | {"event": "watch", "watched_seconds": 5}, "bad_value"),
    "off the scale": (CLICK | {"event": "rating", "rating": 6}, "bad_value"),
    "nan time": (msgpack.packb(CLICK | {"timestamp": float("nan")}), "bad_time"),
    "zero time": (CLICK | {"timestamp": 0}, "bad_time"),
    "future": (CLICK | {"timestamp": time.time() + 10 * 86400}, "bad_time"),
    "words for time": (CLICK | {"timestamp": "yesterday"}, "bad_time"),
    "true time": (CLICK | {"timestamp": True}, "bad_time"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_record_is_rejected_and_costs_no_neighbour(name):
    record, code = BAD[name]
    batch, [rejection] = parse(CLICK, record, CLICK)
    assert batch.positions.tolist() == [0, 2]
    assert (rejection.position, rejection.code) == (1, code)


def test_common_spellings_need_no_setting_and_yield_to_a_users_own_names():
    names = ["AddToCart", "add_to_cart", "transaction", "view_item", "play", "read", "Remove From Cart"]
    records = [CLICK | {"event": name} for name in names]
    usual = ["cart", "cart", "purchase", "view", "watch", "view", "remove_from_cart"]
    assert parse(*records)[0].kinds.tolist() == list(map(kind_of, usual))
    own = Settings(events={"names": {"play": "click"}}, signals={"weights": {"read": 1, "add_to_cart": 1}})
    theirs = ["add_to_cart", "add_to_cart", "purchase", "view", "click", "read", "remove_from_cart"]
    assert parse(*records, parser=EventParser(own))[0].kinds.tolist() == list(map(kind_of, theirs))


def test_a_negative_quantity_is_no_purchase():
    given = [("purchase", 3), ("purchase", -1), ("view", 0), ("remove_from_cart", -2)]
    batch, [rejection] = parse(*(CLICK | {"event": name, "quantity": n} for name, n in given))
    assert (batch.quantities.tolist(), rejection.position) == ([3, 0, 2], 1)


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats()
    | st.text(max_size=8)
    | st.binary(max_size=4),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)
FIELDS = st.sampled_from(
    [*CLICK, "watch_ratio", "watched_seconds", "duration_seconds", "rating", "event_id", "list_id"]
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(["click", "watch", "rating"]), st.dictionaries(FIELDS, VALUES, max_size=3))
def test_any_field_values_give_a_sound_event_or_a_rejection(name, fields):
    batch, rejections = parse(msgpack.packb(CLICK | {"event": name} | fields))
    assert len(batch) + len(rejections) == len(to_records(batch, 2e9)) + len(rejections) == 1
    assert ((batch.values >= 0) & (batch.values <= 1) & np.isfinite(batch.times)).all()


def test_damaged_bytes_never_raise():
    rng = random.Random(1)
    records = [
        bytearray(rng.choice([json.dumps(CLICK).encode(), msgpack.packb(CLICK)])) for _ in range(20_000)
    ]
    for record in records:
        for _ in range(rng.randint(1, 3)):
            record[rng.randrange(len(record))] = rng.randrange(256)
    batch, rejections = parse(*map(bytes, records))
    assert len(to_records(batch, 2e9)) + len(rejections) == len(records)
    assert len(batch) > 100


def test_ids_come_out_as_plain_text():
    events = [{"user_id": np.str_("ana"), "item_id": item, "event": "click"} for item in np.array(["a", "b"])]
    batch, _ = EventParser(Settings()).parse_objects(events)
    assert [type(text) for text in (*batch.users, *batch.items)] == [str] * 4
