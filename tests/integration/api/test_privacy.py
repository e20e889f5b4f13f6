import logging
import time

import pytest

from stream_rec import Client
from stream_rec.roles.train.expiry import expire
from stream_rec.roles.train.fitting import train_now
from stream_rec.store.snapshots import MODEL
from tests.support.api import ids
from tests.support.polling import eventually

USER = "ana@example.org"


def everything_in(api):
    """Every key of the namespace, and every value as Redis would save it, uncompressed."""
    found = []
    for node in api.store.connection.nodes():
        for key in node.scan_iter(f"{api.settings.namespace}:*"):
            read = {
                b"string": node.get,
                b"hash": node.hgetall,
                b"set": node.smembers,
                b"zset": lambda key, node=node: node.zrange(key, 0, -1),
                b"stream": node.xrange,
            }.get(node.type(key))
            found.append((key, read and read(key)))
    return repr(found)


def test_export_then_erase_leaves_nothing_and_old_events_stay_out(start, caplog):
    caplog.set_level(logging.INFO, "stream_rec")
    api = start().plant()
    watch = {"user_id": USER, "item_id": "a1", "event": "watch", "watch_ratio": 0.5, "timestamp": api.time}
    api.call("POST", "/v1/events", watch, wait=True)
    api.send([("cookie-of-ana", "a2")])
    api.call("POST", "/v1/users/merge", user_id=USER, anonymous_id="cookie-of-ana")
    api.call("PUT", "/v1/users", {"tags": ["a"]}, user_id=USER)
    train_now(api.settings, api.store)

    held = api.get("/v1/users", user_id=USER)
    assert [(e["item_id"], e["event"]) for e in held["events"]] == [("a1", "watch"), ("a2", "click")]
    assert held["events"][0]["watch_ratio"] == 0.5
    assert held["interests"]["tags"] == ["a"]
    # The cached list and the server each take a moment to go over to the new model.
    eventually(lambda: api.get("/v1/users", user_id=USER)["list"]["items"][:10] == ids(api.recommend(USER)))
    assert USER in everything_in(api)

    def neighbours():
        return [user["user_id"] for user in api.get("/v1/similar-users", user_id="cookie", k=200)["users"]]

    api.send([("cookie", "a1")])
    assert USER in neighbours()
    api.call("DELETE", "/v1/users", user_id=USER)
    assert USER not in neighbours()
    api.call("POST", "/v1/events", [watch, watch | {"item_id": "a7"}], wait=True)
    assert api.http.get("/v1/users", params={"user_id": USER}).status_code == 404
    assert api.recommend(USER)["source"] == "trending"
    eventually(lambda: USER not in (stored := everything_in(api)) and "cookie-of-ana" not in stored)
    assert USER.encode() not in b"".join(a.tobytes() for a in api.store.snapshots.load(MODEL)[1].values())
    logged = " ".join(record.getMessage() for record in caplog.records if record.name != "httpx")
    assert "ana@" not in logged + api.http.get("/metrics").text + api.http.get("/v1/status").text

    api.call("POST", "/v1/events", {"user_id": USER, "item_id": "b1", "event": "click"}, wait=True)
    assert [event["item_id"] for event in api.get("/v1/users", user_id=USER)["events"]] == ["b1"]


def test_pseudonyms_work_on_every_route_and_idle_profiles_expire(start):
    api = start(privacy={"pseudonym_key": "pepper"}).plant()
    api.send([(USER, "b1"), ("cookie-of-ana", "b2")])
    api.call("POST", "/v1/users/merge", user_id=USER, anonymous_id="cookie-of-ana")
    api.call("PUT", "/v1/users", {"tags": ["b"]}, user_id=USER)
    answer = api.recommend(USER)
    assert (answer["source"], answer["cached"]) == ("personal", True)
    assert ids(api.call("POST", "/v1/rerank", {"items": ["b1", "a1", "b3"]}, user_id=USER)) == [
        "b3",
        "a1",
        "b1",
    ]
    assert not {"b1", "b2"} & set(ids(api.get("/v1/trending", user_id=USER, k=60)))
    assert len(api.get("/v1/similar-users", user_id=USER)["users"][0]["user_id"]) == 32
    with Client(api.settings.redis, api.settings.namespace, "pepper") as client:
        assert client.recommend(USER).source == "personal"
    stored = everything_in(api)
    assert USER not in stored and "cookie-of-ana" not in stored and "pepper" not in stored
    api.call("DELETE", "/v1/users", user_id=USER)
    assert api.recommend(USER)["source"] == "trending"

    idle_since = time.time()
    api.send([("active", "a1")])
    privacy = api.settings.privacy.model_copy(update={"idle_days": (time.time() - idle_since) / 86400})
    expire(api.settings.model_copy(update={"privacy": privacy}), api.store)
    assert api.recommend("a1")["source"] == "trending"
    assert api.recommend("active")["source"] == "personal"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
)
def test_another_sites_page_can_neither_read_nor_write(planted, headers):
    event = '{"user_id": "victim", "item_id": "a1", "event": "click"}'
    for response in (
        planted.http.get("/v1/recommendations?user_id=a1", headers=headers),
        planted.http.get("/v1/users?user_id=a1", headers=headers),
        planted.http.post(
            "/v1/events?wait=true", content=event, headers=headers | {"Content-Type": "text/plain"}
        ),
        planted.http.options("/v1/users", headers=headers | {"Access-Control-Request-Method": "DELETE"}),
    ):
        assert response.status_code == 403
        assert "access-control-allow-origin" not in response.headers
    assert planted.http.get("/v1/users?user_id=victim").status_code == 404


def test_our_own_page_and_a_link_to_it_are_let_in(planted):
    for headers in ({"Origin": planted.url}, {"Sec-Fetch-Site": "same-origin"}, {"Host": "[::1]:80"}):
        assert planted.http.get("/v1/trending", headers=headers).status_code == 200
    assert planted.http.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200
