"""Retraction over HTTP and by command, on a running system."""

import json
import threading
import time

import httpx
import pytest

from stream_rec.cli import main
from stream_rec.live import follower
from stream_rec.live.writing.backfill import backfill
from stream_rec.local.data_dir import write_endpoints
from stream_rec.roles.train.fitting import train_now
from stream_rec.schema.events import EventParser
from tests.support.api import ids, serving
from tests.support.polling import eventually

USERS = [f"{group}{n}" for group in "ab" for n in range(30, 60)]


def cached(api):
    keys = api.store.keys
    wanted = [keys.trending, *map(keys.users.of, USERS), *map(keys.similar.of, ["a1", "b1"])]
    return [one.items if one else [] for one in api.store.lists.read(wanted)]


def junk(api):
    """A bad release makes half the users click two items."""
    return [
        {"user_id": f"{group}{n}", "item_id": f"junk{m}", "event": "click", "timestamp": api.time + 9000 + n}
        for group in "ab"
        for n in range(30)
        for m in range(2)
    ]


def empty(api):
    for node in api.store.connection.nodes():
        for key in node.scan_iter(f"{api.settings.namespace}:*"):
            api.store.connection.call("DEL", key)


def test_after_a_retraction_all_is_as_if_the_events_had_never_come(start):
    api, right = start().plant(), start().plant()
    bad = junk(api)
    api.call("POST", "/v1/events", bad, wait=True)
    train_now(api.settings, api.store)
    assert ids(api.get("/v1/trending"))[0].startswith("junk")

    assert api.call("DELETE", "/v1/events", since=api.time + 1, dry_run=True) == {"retracted": 120}
    assert ids(api.get("/v1/trending"))[0].startswith("junk")
    assert api.call("DELETE", "/v1/events", since=api.time + 1) == {"retracted": 120}
    assert not any(item.startswith("junk") for item in ids(api.get("/v1/trending", k=100)))
    eventually(lambda: not any("junk0" in items for items in cached(api)), what="the cached lists to follow")

    models = [train_now(one.settings, one.store) for one in (api, right)]
    assert models[0]["info"]["items"] == models[1]["info"]["items"] == 60
    assert models[0]["weights"] == pytest.approx(models[1]["weights"], abs=0.02)
    scores = [
        {item["item_id"]: item["score"] for item in one.get("/v1/trending", k=100)["items"]}
        for one in (api, right)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)

    api.call("POST", "/v1/events", bad, wait=True)
    backfill(api.settings, api.store, EventParser(api.settings).parse_objects(bad)[0])
    assert api.call("DELETE", "/v1/events", item_id="junk0", dry_run=True) == {"retracted": 0}
    assert api.get("/v1/status")["retracted_events"] == 120

    empty(api)
    eventually(lambda: api.store.retractions.read() and api.http.get("/v1/status").json().get("lag") == 0, 60)
    eventually(lambda: len(api.get("/v1/users", user_id="a1")["events"]) == 10, what="the rebuild")
    api.call("POST", "/v1/events", {"user_id": "a1", "item_id": "junk0", "event": "click"}, wait=True)
    assert api.call("DELETE", "/v1/events", item_id="junk0") == {"retracted": 1}


def test_one_users_event_is_retracted_or_unliked_and_the_item_may_be_shown_again(planted):
    planted.send([("undoer", "a1"), ("undoer", "a2"), ("undoer", "a3", "like"), ("undoer", "b1", "purchase")])
    assert not {"a2", "a3"} & set(ids(planted.recommend("undoer", k=50)))
    assert planted.call("DELETE", "/v1/events", user_id="undoer", item_id="a2") == {"retracted": 1}
    assert planted.call("DELETE", "/v1/events", user_id="undoer", event="Purchase") == {"retracted": 1}
    planted.send([("undoer", "a3", "unlike")])
    assert [one["item_id"] for one in planted.get("/v1/users", user_id="undoer")["events"]] == ["a1"]
    assert {"a2", "a3"} <= set(ids(planted.recommend("undoer", k=29)))


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("", "at least one"),
        ("dry_run=true", "at least one"),
        ("user_id=", "user_id"),
        ("user=a1", "user"),
        ("since=yesterday", "since"),
        ("since=2024-02-01&until=2024-01-01", "after"),
        ("event=clik", "event"),
        ("item_id=a1&item_id=a2", "item_id"),
    ],
)
def test_a_doubtful_retraction_takes_nothing(planted, query, named):
    response = planted.http.delete(f"/v1/events?{query}")
    assert (response.status_code, named in response.json()["error"]) == (422, True)
    assert len(planted.get("/v1/users", user_id="a1")["events"]) == 10


def test_the_command_counts_retracts_and_refuses_no_condition(planted, capsys):
    write_endpoints(planted.settings, planted.url)

    def retract(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["retract", "--data-dir", str(planted.settings.data_dir), *arguments])
        return ending.value.code, capsys.readouterr().out

    planted.send([("cli", "a1", "bookmark"), ("cli2", "a2", "bookmark")])
    assert retract()[0] == retract("--since", "soon")[0] == 2
    assert retract("--event", "bookmark", "--dry-run") == (
        0,
        "2 events would be retracted. Nothing was changed.\n",
    )
    assert retract("--event", "bookmark", "--user", "cli") == (0, "Retracted 1 event.\n")
    assert json.loads(retract("--event", "bookmark", "--json")[1]) == {"retracted": 1}


@pytest.mark.parametrize("how", ["topics", "inherit"])
def test_a_new_namespace_on_the_same_topics_has_the_erasures_retractions_and_catalogue(
    start, make_settings, how
):
    old = start(privacy={"pseudonym_key": "old"}).plant()
    old.call("DELETE", "/v1/users", user_id="a1")
    old.call("DELETE", "/v1/events", user_id="a2")
    events = (
        {"topics": {old.settings.topics.events: ""}}
        if how == "topics"
        else {"inherit": [old.settings.namespace]}
    )
    with serving(make_settings(events=events, privacy={"pseudonym_key": "new"})) as new:

        def carried_over():
            assert sum(new.get("/v1/status")["events"].values()) == 1200
            assert new.get("/v1/items", item_id="a1")["items"][0]["title"] == "Film a1"
            assert new.http.get("/v1/users?user_id=a1").status_code == 404
            return [len(new.get("/v1/users", user_id=user)["events"]) for user in ("a2", "a3")] == [0, 10]

        eventually(carried_over, 60)


def test_probes_answer_while_the_server_loads_its_state_again(start, monkeypatch):
    api, go, replica = start(roles=("ingest",)).plant(), threading.Event(), follower.Replica
    monkeypatch.setattr(follower, "Replica", lambda *arguments: go.wait(60) and replica(*arguments))
    empty(api)
    try:
        eventually(lambda: "Loading" in api.http.get("/v1/trending").text)
        for _ in range(10):
            assert httpx.get(f"{api.url}/healthz", timeout=5).status_code == 200
            time.sleep(0.05)
        assert not api.ready()
    finally:
        go.set()
    eventually(api.ready)
