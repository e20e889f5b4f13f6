"""The routes that the console stands on: recent users, history, search, trend, sources, letters, models."""

import math
import time

import pytest

from stream_rec.roles.train.fitting import train_now
from tests.support.api import ids, serving
from tests.support.polling import eventually

READER = {"Authorization": "Bearer read-secret"}


@pytest.fixture(scope="module")
def api(make_settings):
    keys = {"api_key": "write-secret", "read_key": "read-secret"}
    settings = make_settings(**keys, monitoring={"interval_seconds": 0.2})
    with serving(settings, ("ingest", "rank", "monitor")) as api:
        yield api.plant()


def test_a_caller_learns_what_its_key_may_do(api):
    assert api.get("/v1/access") == {"keys": True, "write": True}
    assert api.http.get("/v1/access", headers=READER).json() == {"keys": True, "write": False}


def test_the_latest_user_comes_first_and_is_gone_once_erased(api):
    api.send([("passer-by", "a1")])
    recent = api.get("/v1/users/recent", k=3)
    assert recent["users"][0] == {"user_id": "passer-by", "updated_at": pytest.approx(time.time(), abs=60)}
    assert len(recent["users"]) == 3 and recent["pseudonyms"] is False
    api.call("DELETE", "/v1/users", user_id="passer-by")
    assert "passer-by" not in [user["user_id"] for user in api.get("/v1/users/recent", k=100)["users"]]
    assert api.http.get("/v1/users/history?user_id=passer-by").status_code == 404


def test_the_pages_of_a_history_hold_every_event_the_latest_first(api):
    deeds = [("a0", "impression"), *((f"a{n}", "click") for n in range(25)), ("b1", "like"), ("b1", "unlike")]
    api.send([("reader", *deed) for deed in deeds], step=7)
    pages = [api.get("/v1/users/history", user_id="reader", k=20, offset=offset) for offset in (0, 20, 40)]
    events = [event for page in pages for event in page["events"]]
    assert [(event["item_id"], event["event"]) for event in events] == deeds[:0:-1]
    assert [event.get("undone") for event in events[:3]] == [True, True, None]
    assert events[0]["title"] == "Film b1" and {page["total"] for page in pages} == {27}
    assert api.get("/v1/users/history", user_id="reader", impressions=True)["total"] == 28


def test_search_finds_all_the_words_in_any_case_and_with_or_without_accents(api):
    titles = {
        "amelie": "Le Fabuleux Destin d'Amélie",
        "street": "Die Straße",
        "tokyo": "東京物語",
        "odd": "100% (.*)",
    }
    fillers = [{"item_id": f"filler-{n}", "title": f"Destin {n}"} for n in range(1500)]
    api.describe(*fillers, *({"item_id": item_id, "title": title} for item_id, title in titles.items()))
    for text, found in {
        "AMELIE destin": ["amelie"],
        " amé ": ["amelie"],
        "strasse": ["street"],
        "物語": ["tokyo"],
        ".*": ["odd"],
        "destin 1499": ["filler-1499"],
        "destin straße": [],
    }.items():
        assert ids(api.get("/v1/items/search", q=text)) == found, text
    assert len(ids(api.get("/v1/items/search", q="destin", k=100))) == 100


def test_search_puts_an_exact_id_first_and_then_the_popular(api):
    api.describe(
        *({"item_id": f"moon-{n}", "title": "Moon"} for n in range(3)), {"item_id": "moon", "title": "X"}
    )
    api.send([(f"b{n}", item_id) for n in range(5) for item_id in ("moon-2", "untitled")])
    assert ids(api.get("/v1/items/search", q="moon"))[:2] == ["moon", "moon-2"]
    assert ids(api.get("/v1/items/search", q="untitled")) == ["untitled"]


def test_only_the_write_key_finds_hidden_items_and_none_finds_deleted_ones(api):
    states = {
        "shown": {},
        "hidden": {"hidden": True},
        "expired": {"expires_at": 1},
        "coming": {"published_at": 4e9},
        "deleted": {},
    }
    api.describe(
        *({"item_id": f"secret-{name}", "title": "Secret"} | fields for name, fields in states.items())
    )
    api.call("DELETE", "/v1/items", item_id="secret-deleted")
    assert set(ids(api.get("/v1/items/search", q="secret"))) == {
        f"secret-{name}" for name in list(states)[:-1]
    }
    for text, found in (("secret", ["secret-shown"]), ("secret-hidden", [])):
        assert ids(api.http.get("/v1/items/search", params={"q": text}, headers=READER).json()) == found


def test_a_steady_item_has_its_rate_at_the_short_half_lives(api):
    api.send([(f"fan-{n}", "steady") for n in range(480)], step=120)  # 720 a day, for 16 hours
    api.send([("critic", "steady", "dislike")])
    trend = api.get("/v1/items/trend", item_id="steady")
    assert (trend["users"], trend["fans"], trend["critics"]) == (481, 480, 1)
    rates = {rate["half_life_seconds"]: rate["fans_per_day"] for rate in trend["rates"]}
    assert rates[7200] == pytest.approx(720, rel=0.1)
    assert rates[60 * 86400] == pytest.approx(480 * math.log(2) / 60, rel=0.1)
    assert api.http.get("/v1/items/trend?item_id=nothing").status_code == 404


def test_sources_have_their_rate_and_lag(api):
    def events_topic():
        api.send([("steady-sender", "a1")])
        sources = {source["topic"]: source for source in api.get("/v1/sources")["sources"]}
        assert [source["into"] for source in sources.values()] == ["events", "items", "users"]
        return (source := sources[api.settings.topics.events])["records_per_second"] and source

    assert eventually(events_topic, 60)["lag"] == 0


def test_dead_letters_are_counted_by_cause_with_the_latest_as_the_example(api):
    assert api.get("/v1/dead-letters") == {"letters": 0, "causes": []}
    unknown = [{"user_id": "ana", "item_id": "a1", "event": name} for name in ("poke", "wink")]
    api.http.post("/v1/events?wait=true", json=[{"user_id": "ana", "item_id": "x" * 5000}, *unknown])
    first, second = api.get("/v1/dead-letters")["causes"]
    assert (first["code"], first["count"], first["topic"]) == ("unknown_event", 2, api.settings.topics.events)
    assert '"wink"' in first["example"]["value"] and not first["example"]["truncated"]
    assert (second["count"], len(second["example"]["value"]), second["example"]["truncated"]) == (
        1,
        2000,
        True,
    )


def test_a_model_is_rolled_back_thawed_and_frozen(api):
    def refusal(version):
        answer = api.http.post("/v1/model/rollback", params={"version": version})
        assert (answer.status_code, answer.json()["field"]) == (422, "version")
        return answer.json()["error"]

    assert "No model" in refusal(1) and api.get("/v1/model")["learned"] is False
    for _ in range(2):
        train_now(api.settings, api.store)
    assert "not kept" in refusal(9)
    for action, query, state in (
        ("rollback", {"version": 1}, (1, True)),
        ("rollback", {"version": 1}, (1, True)),
        ("thaw", {}, (1, False)),
        ("freeze", {}, (1, True)),
    ):
        for answer in (api.call("POST", f"/v1/model/{action}", **query), api.get("/v1/model")):
            assert (answer["version"], answer["frozen"]) == state
