import json

import pytest

from stream_rec.kafka.dead_letters import read_letters
from stream_rec.kafka.json_topics import JsonTail
from tests.support.api import ids
from tests.support.polling import eventually

CLICK = {"user_id": "writer", "item_id": "a1", "event": "click"}


def test_bad_events_are_reported_counted_and_cost_no_other(planted):
    before = planted.get("/v1/status")["events"]
    bad = {
        "item_id": {"user_id": "writer", "event": "click"},
        "event": CLICK | {"event": "teleport"},
        "watch_ratio": CLICK | {"event": "watch", "watch_ratio": float("nan")},
        "timestamp": CLICK | {"timestamp": "tomorrow"},
        "user_id": CLICK | {"user_id": "x" * 2_000_000},
        "object": 5,
        "UTF-8": CLICK | {"item_id": "\ud800"},
    }
    twice = CLICK | {"event_id": "once"}
    response = planted.http.post("/v1/events?wait=true", content=json.dumps([twice, *bad.values(), twice]))
    receipt = response.json()
    assert (response.status_code, receipt["accepted"]) == (200, 2)
    for index, (word, rejected) in enumerate(zip(bad, receipt["rejected"], strict=True), 1):
        assert rejected["index"] == index
        assert word in rejected["reason"]
    after = planted.get("/v1/status")["events"]
    assert {name: after[name] - before[name] for name in after} == {
        "applied": 1,
        "duplicate": 1,
        "rejected": 7,
    }
    assert "unknown_event" in [letter.code for letter in read_letters(planted.settings)]


def test_events_without_a_time_stay_distinct_and_in_order(start):
    api = start()
    items = ["c", "a", "a", "b"] * 5
    api.call("POST", "/v1/events", [CLICK | {"item_id": item} for item in items], wait=True)
    assert [event["item_id"] for event in api.get("/v1/users", user_id="writer")["events"]] == items


def test_mapped_fields_work_and_unknown_ones_never_reach_kafka(start):
    api = start(
        events={"fields": {"user_id": "actor.id"}, "names": {"play": "watch"}}, limits={"max_items": 10}
    )
    event = {"actor": {"id": "ana", "email": "secret"}, "item_id": "x", "event": "play", "ip": "secret"}
    receipt = api.call("POST", "/v1/events", [event, event | {"event": "bad"}, [event]], wait=True)
    assert receipt["ignored"] == ["actor.email", "ip"]
    assert not any(b"secret" in letter.value for letter in read_letters(api.settings))
    item = {"item_id": "x", "cost_price": "secret", "attributes": {"price": 5, "sizes": ["S"]}}
    assert api.call("POST", "/v1/items", item, wait=True)["ignored"] == ["cost_price"]
    assert api.get("/v1/items", item_id="x")["items"][0]["attributes"] == item["attributes"]
    assert api.get("/v1/trending", details=True)["items"][0]["attributes"] == item["attributes"]
    assert api.get("/v1/users", user_id="ana")["events"][0]["event"] == "watch"
    for topic, count in ((api.settings.topics.events, 2), (api.settings.topics.items, 1)):
        tail = JsonTail(api.settings, topic, backlog=None)
        records = list(tail.backlog())
        tail.close()
        assert len(records) == count
        assert "secret" not in json.dumps(records)

    receipt = api.call("POST", "/v1/items", [{"item_id": n} for n in range(11)] + [{"title": "?"}], wait=True)
    assert receipt["accepted"] == 9
    assert [(bad["index"], "max_items" in bad["reason"]) for bad in receipt["rejected"]] == [
        (9, True),
        (10, True),
        (11, False),
    ]


def test_a_users_attributes_and_interests_are_set_apart_from_each_other(planted):
    def put(body):
        return planted.call("PUT", "/v1/users", body, user_id="stated")

    def held():
        user = planted.get("/v1/users", user_id="stated")
        return user["interests"] and user["interests"]["tags"], user["attributes"]

    def stamp():
        return planted.store.lists.read([planted.store.keys.users.of("stated")])[0].v

    given = {"country": "DE", "kids": True, "sizes": ["S"]}
    assert put({"attributes": given}) == {"attributes": given}
    assert held() == (None, given)
    first = stamp()
    assert put({"attributes": {"kids": None, "sizes": None}})
    assert stamp() > first
    assert put({"tags": ["a"], "email": "x"}) == {"tags": ["a"], "features": {}, "ignored": ["email"]}
    put({"attributes": {"age": 9}})
    assert put({"atributes": {"age": 10}}) == {"ignored": ["atributes"]}
    assert held() == (["a"], {"country": "DE", "age": 9})

    too_many = {"tags": ["b"], "attributes": {f"n{n}": n for n in range(499)}}
    refusal = planted.http.put("/v1/users?user_id=stated", json=too_many)
    assert (refusal.status_code, refusal.json()["field"]) == (422, "attributes")
    assert held() == (["a"], {"country": "DE", "age": 9})
    assert put({}) == {"tags": [], "features": {}}
    assert held() == (None, {"country": "DE", "age": 9})
    put({"tags": ["b"], "attributes": None})
    assert held() == (["b"], {})


def test_served_lists_are_counted(planted):
    def fallbacks():
        return planted.store.counters()["served:trending"]

    before = fallbacks()
    assert ids(planted.recommend("stranger"))
    eventually(lambda: fallbacks() > before)


@pytest.mark.parametrize(
    ("request_line", "body", "status", "field"),
    [
        ("GET /v1/recommendations", None, 422, "user_id"),
        ("GET /v1/recommendations?user_id=", None, 422, "user_id"),
        ("GET /v1/recommendations?user_id=" + "%F0%9F%8E%AC" * 65, None, 422, "user_id"),
        ("GET /v1/recommendations?user_id=a&k=0", None, 422, "k"),
        ("GET /v1/recommendations?user_id=a&k=1001", None, 422, "k"),
        ("GET /v1/recommendations?user_id=a&k=ten", None, 422, "k"),
        ("GET /v1/recommendations?user_id=a&model=best", None, 422, "model"),
        ("GET /v1/recommendations?user_id=a&diversity=nan", None, 422, "diversity"),
        ("GET /v1/recommendations?user_id=a&cursor=AAAAAAAAAAAA", None, 422, "cursor"),
        ("GET /v1/recommendations?" + "context=a&" * 101, None, 422, "context"),
        ("GET /v1/trending?" + "exclude=a&" * 1001, None, 422, "exclude"),
        ("GET /v1/trending?tag=", None, 422, "tag"),
        ("GET /v1/similar-items", None, 422, "item_id"),
        ("GET /v1/similar-users?user_id=a&model=als", None, 422, "model"),
        ("GET /v1/users?user_id=stranger", None, 404, "user_id"),
        ("DELETE /v1/users", None, 422, "user_id"),
        ("DELETE /v1/items", None, 422, "item_id"),
        ("POST /v1/users/merge?user_id=a", None, 422, "anonymous_id"),
        ("PUT /v1/users?user_id=a", '{"features": {"x": "high"}}', 422, "features"),
        ("PUT /v1/users?user_id=a", '{"attributes": {"home": {"city": "Ulm"}}}', 422, "attributes.home"),
        ("PUT /v1/users?user_id=a", '{"attributes": {"age": NaN}}', 422, "attributes.age"),
        ("PUT /v1/users?user_id=a", "[]", 422, "object"),
        ("PUT /v1/users?user_id=a", " " * 2**18, 413, "body"),
        ("POST /v1/rerank", '{"user_id": "a"}', 422, "items"),
        ("POST /v1/rerank", '{"items": []}', 422, "user_id"),
        ("POST /v1/rerank", '{"user_id": "a", "items": [1.5]}', 422, "items"),
        ("POST /v1/rerank", json.dumps({"user_id": "a", "items": list(range(1001))}), 422, "items"),
        ("POST /v1/rerank?user_id=b", '{"user_id": "a", "items": []}', 422, "user_id"),
        ("POST /v1/events?wait=perhaps", "[]", 422, "wait"),
        ("POST /v1/events", '{"user_id": "a", "event": "click"}', 422, "item_id"),
        ("POST /v1/events", "{", 400, "body"),
        ("POST /v1/events", "7", 422, "body"),
        ("POST /v1/events", "[" * 200_000, 400, "body"),
        ("POST /v1/events", json.dumps([{}] * 10_001), 413, "body"),
        ("POST /v1/items", '{"item_id": "a", "embedding": "no"}', 422, "embedding"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_bad_request_gets_a_4xx_that_names_the_field(planted, request_line, body, status, field):
    response = planted.http.request(*request_line.split(), content=body)
    assert response.status_code == status
    assert field in response.json()["error"]


def test_a_body_over_the_limit_is_refused_with_or_without_a_declared_length(planted):
    pieces = [b" " * 2**20] * 11
    assert planted.http.post("/v1/events", content=b"".join(pieces)).status_code == 413
    assert planted.http.post("/v1/events", content=iter(pieces)).status_code == 413
