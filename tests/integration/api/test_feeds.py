"""Feeds through a running system: in Redis, in the client and over HTTP."""

import asyncio
import random
import time
from contextlib import ExitStack

import pytest

from stream_rec import AsyncClient, Client, StreamRecError
from stream_rec.kafka.publisher import Publisher
from stream_rec.schema.changes import SetAttributes
from tests.support.api import ids, serving
from tests.support.conditions import Case, random_condition, random_item, random_user
from tests.support.polling import eventually
from tests.support.roles import in_thread
from tests.support.world import taste_events

KIDS = "NOT (user.kids AND 'Horror' IN tags)"
FEEDS = {
    "home": {
        "filter": "user.country IN countries",
        "cached": True,
        "cap": [{"by": "maker", "at_most": 2, "within": 4}],
    },
    "cheap": {"source": "similar", "filter": "price < item.price", "cached": True},
    "because": {"source": "because", "cached": True},
    "resume": {"source": "continue", "cached": True},
    "new": {"source": "newest", "cached": True},
    "budget": {"filter": "price <= :most"},
}
IDS = [f"{group}{n}" for group in "ab" for n in range(30)]


def stock(api):
    attributes = [
        {"price": n % 30, "maker": n % 7, "countries": ["DE", "FR"][: 1 + n % 2]} for n in range(60)
    ]
    api.describe(
        *(
            {
                "item_id": item,
                "tags": ["horror"] * (n % 3 == 0),
                "attributes": attributes[n],
                "published_at": 1e9 + n,
            }
            for n, item in enumerate(IDS)
        )
    )
    api.send(taste_events())
    return api


@pytest.fixture(scope="module")
def api(make_settings):
    with serving(make_settings(ranking={"filter": KIDS}, feeds=FEEDS)) as api:
        yield stock(api)


def client_of(api):
    return Client(api.settings.redis, api.settings.namespace, api.settings.pseudonym_key)


def cached(api, key):
    return api.store.lists.read([f"{api.settings.namespace}:{key}"])[0]


def state(api, user, **attributes):
    api.call("PUT", "/v1/users", {"attributes": attributes}, user_id=user)


def refusal(api, method, path, body=None, **parameters):
    response = api.http.request(method, path, json=body, params=parameters)
    assert response.status_code == 422, response.text
    return response.json()


def test_each_way_of_reading_gives_the_cached_feed(api):
    state(api, "a1", country="FR", kids=True)
    value, answer = cached(api, "feed:home:a1"), api.recommend("a1", feed="home", k=5)
    assert all(IDS.index(item) % 2 == 1 and IDS.index(item) % 3 for item in value.items)
    assert (ids(answer), answer["cached"], answer["source"]) == (value.items[:5], True, "personal")
    assert answer["list_id"].endswith(".home") and value.list_id.endswith(".home")
    assert client_of(api).recommend("a1", 5, feed="home") == value.items[:5]
    assert eventually(lambda: cached(api, "feed:home")).items == []  # it is for a user with no country

    eventually(lambda: cached(api, "feed:cheap:a3"))
    assert set(client_of(api).similar("a3", feed="cheap")) == {"a0", "a1", "a2", "b0", "b1", "b2"}
    assert set(ids(api.recommend(feed="cheap", item_id="a3"))) == {"a0", "a1", "a2", "b0", "b1", "b2"}
    eventually(lambda: client_of(api).recommend("stranger", 2, feed="new") == ["b29", "b28"])


def test_a_seed_and_progress_are_in_every_answer(api):
    events = [
        {"user_id": "viewer", "item_id": item, "event": "watch", "watch_ratio": ratio}
        for item, ratio in (("b4", 1), ("a1", 0.25))
    ]
    api.call("POST", "/v1/events", events, wait=True)

    async def read():
        async with AsyncClient(api.settings.redis, api.settings.namespace) as client:
            return await client.recommend("viewer", feed="because"), await client.recommend(
                "viewer", feed="resume"
            )

    because, resume = asyncio.run(read())
    assert (because.seed, len(because), resume, resume.progress) == ("b4", 10, ["a1"], [0.25])
    for explain in (False, True):  # from the cache, and ranked on the spot
        assert api.recommend("viewer", feed="because", explain=explain)["seed"] == "b4"
        [item] = api.recommend("viewer", feed="resume", explain=explain)["items"]
        assert (item["item_id"], item["progress"]) == ("a1", 0.25)


def test_a_page_has_no_item_twice_and_a_new_seed_for_each_row(api):
    rows = [{"feed": "because", "k": 5}, {"feed": "because", "k": 5}, {"k": 20}, {"feed": "budget", "k": 60}]
    answer = api.call("POST", "/v1/page", {"user_id": "b1", "rows": rows, "param": {"most": 99}})["rows"]
    items = [item for row in answer for item in ids(row)]
    assert [len(row["items"]) for row in answer] == [5, 5, 20, 20]
    assert len(set(items)) == 50
    assert answer[0]["seed"] != answer[1]["seed"]


def test_a_parameter_is_a_value_and_never_a_condition(api):
    def found(value, **more):
        return set(ids(api.recommend("stranger", **{"param.most": value}, **more)))

    assert found("1.0", feed="budget") == {"a0", "a1", "b0", "b1"}
    assert found("0 OR true", feed="budget") == set()
    assert found(["a1", "b2"], filter="id IN :most") == {"a1", "b2"}
    assert refusal(api, "GET", "/v1/recommendations", feed="budget", **{"param.mots": 1}) == {
        "error": "No condition of this list has `:mots`. Did you mean `most`?",
        "field": "param.mots",
    }


@pytest.mark.parametrize("path", ["/v1/trending", "/v1/similar-items", "/v1/recommendations", "/v1/why"])
def test_a_bad_filter_is_refused_with_its_place(api, path):
    given = {"user_id": "a1"} | ({} if path == "/v1/trending" else {"item_id": "a1"})
    syntax = refusal(api, "GET", path, filter="price < AND", **given)
    assert (syntax["field"], syntax["place"]) == ("filter", 9)
    assert refusal(api, "GET", path, filter="price > 1 AND contries = 'DE'", **given) == {
        "error": "`filter`: No item has the attribute `contries`, at character 15. Did you mean `countries`?",
        "field": "filter",
        "place": 15,
    }
    assert "Did you mean `home`?" in refusal(api, "GET", path, feed="hom", **given)["error"]


def test_why_and_why_not(api):
    state(api, "child", country="DE", kids=True)
    third = ids(api.recommend("child", feed="home"))[2]
    assert api.get("/v1/why", user_id="child", item_id=third, feed="home")["place"] == 3
    assert api.get("/v1/why", user_id="child", item_id="a0") == {
        "place": None,
        "reasons": [f"it fails the filter {KIDS} (tags is horror)"],
    }


def test_the_client_says_how_a_feed_can_be_read(api):
    for name, message in (
        ("budget", "cached = true"),
        ("nope", "no feed named"),
        ("cheap", "similar\\(item_id"),
    ):
        with pytest.raises(StreamRecError, match=message):
            client_of(api).recommend("a1", feed=name)


def test_an_erased_user_has_no_feed_left(api):
    api.send([("leaver", "a1")])
    assert (
        api.get("/v1/users", user_id="leaver")["feeds"]["because"]["items"]
        == cached(api, "feed:because:leaver").items
    )
    api.call("DELETE", "/v1/users", user_id="leaver")
    assert not [key for page in api.store.lists.scan() for key in page if "leaver" in key]


def test_a_feed_is_saved_changed_and_deleted_over_http(start):
    api = stock(start(experiment={"variants": {"a": {}, "b": {}}}))
    feed = {"filter": "price < 5", "cached": True, "pin": [{"item_id": "b3", "until": "2099-01-01"}]}
    assert ids(api.call("POST", "/v1/feeds/preview", {"feed": feed, "k": 1})) == ["b3"]
    saved = api.call("PUT", "/v1/feeds", feed, name="deals")
    assert saved == api.get("/v1/feeds", name="deals") == api.get("/v1/feeds")["feeds"]["deals"]
    assert ids(api.recommend("a1", feed="deals"))[0] == "b3"
    eventually(lambda: cached(api, "feed:deals:a1") and cached(api, "feed:deals"))

    bad = refusal(api, "PUT", "/v1/feeds", {"boost": [{"when": "a <", "factor": 2}]}, name="deals")
    assert (bad["field"], bad["place"]) == ("boost.0.when", 4)
    assert "no weight" in refusal(api, "PUT", "/v1/feeds", {"goal_events": ["buy"]}, name="deals")["error"]
    assert (
        "every list" in refusal(api, "PUT", "/v1/feeds", {"ranking": {"filter": ""}}, name="deals")["error"]
    )
    assert api.get("/v1/feeds", name="deals") == saved

    api.call("DELETE", "/v1/feeds", name="deals")
    assert api.http.get("/v1/feeds", params={"name": "deals"}).status_code == 404
    eventually(lambda: not [key for page in api.store.lists.scan() for key in page if ":feed:" in key])


def test_attributes_from_a_topic_hold_at_once_with_no_rank_worker(start):
    api = stock(start(roles=["ingest"], ranking={"filter": KIDS}))
    horror = set(IDS[::3])
    assert api.recommend("a1")["cached"] and horror & set(ids(api.recommend("a1")))
    change = SetAttributes("a1", time.time(), {"kids": True})
    Publisher(api.settings, api.store).publish(api.settings.topics.users, [change.record()], wait=True)
    assert horror.isdisjoint(ids(api.recommend("a1")) + client_of(api).recommend("a1"))


def test_a_variant_changes_a_feed_on_every_path(start):
    variants = {"low": {"feeds": {"f": {"filter": "price < 10"}}}, "high": {}}
    api = stock(
        start(feeds={"f": {"filter": "price >= 20", "cached": True}}, experiment={"variants": variants})
    )
    eventually(lambda: cached(api, "feed:f"))
    seen = set()
    for user in [f"a{n}" for n in range(8)] + [f"stranger{n}" for n in range(8)]:
        answer = api.recommend(user, feed="f")
        items = ids(answer) + client_of(api).recommend(user, feed="f")
        assert {int(item[1:]) // 10 for item in items} == {0 if answer["variant"] == "low" else 2}
        seen.add((user[0], answer["variant"]))
    assert len(seen) == 4


def test_an_item_leaves_a_cached_feed_when_its_time_is_up_and_another_enters_at_its_own(start):
    api = stock(start(feeds={"live": {"source": "newest", "filter": "ends > now", "cached": True}}))
    soon = time.time() + 4
    api.describe(
        {"item_id": "x", "attributes": {"ends": soon}},
        {"item_id": "y", "attributes": {"ends": soon + 999}, "published_at": soon + 2},
    )
    for expected in (["x"], [], ["y"]):
        eventually(lambda: cached(api, "feed:live:a1").items == cached(api, "feed:live").items == expected)  # noqa: B023


def test_random_filters_hold_on_every_path_at_once_and_in_cached_values_soon(make_settings):
    rng, now, users = random.Random(1), time.time(), ["a0", "a1", "b0", "stranger"]
    common, conditions, feeds = "price IS NULL OR price < user.budget * 3", [], {}
    for number in range(8):
        conditions.append(random_condition(rng))
        source = ("personal", "trending", "newest", "similar")[number % 4]
        feeds[f"f{number}"] = {"source": source, "filter": conditions[-1][0], "cached": True}
        feeds[f"f{number}"]["pin"] = [{"item_id": rng.choice(IDS), "place": 2}]
    settings = make_settings(
        ranking={"filter": common}, feeds=feeds, privacy={"pseudonym_key": "pepper"}, lists={"size": 8}
    )
    posted, stated = {}, {"stranger": {}}

    def read_common(case):
        price, budget = case.item["attributes"].get("price"), case.user.get("budget")
        return price is None or (budget is not None and price < budget * 3)

    def passing(user, read=lambda case: True, seed=None, **parameters):
        attributes = stated[user] | {"id": user} if user else {}
        cases = [Case(item, attributes, posted.get(seed, {}), parameters, now) for item in posted.values()]
        return {case.item["item_id"] for case in cases if read_common(case) and read(case)}

    def edit(api):
        for user in users[:3]:
            stated[user] = random_user(rng)
            state(api, user, **dict.fromkeys(["kids", "country", "budget"]) | stated[user])
        changed = {item: random_item(rng, item, users, now) for item in rng.sample(IDS, 25 if posted else 60)}
        posted.update(changed)
        cleared = {"published_at": None, "attributes": None}
        api.describe(*({"item_id": item} | cleared for item in changed), *changed.values())

    def pages(api, user, **parameters):
        answer, items = api.recommend(user, k=7, **parameters), []
        while answer["items"]:
            items += ids(answer)
            answer = api.recommend(user, k=7, cursor=answer["next_cursor"], **parameters)
        return set(items)

    def check_at_once(api, client):
        for user in users:
            consumed = {item for who, item in taste_events() if who == user}
            for (name, feed), (text, read) in zip(feeds.items(), conditions, strict=True):
                seed = "b7" if feed["source"] == "similar" else None
                eligible = passing(user, read, seed) - consumed - {seed}
                assert pages(api, user, feed=name, item_id=seed) == eligible, text
                found = client.similar(seed, 20, name, user) if seed else client.recommend(user, 20, name)
                assert set(found) <= eligible, text
            text, read = rng.choice(conditions)
            eligible = passing(user, read)
            assert pages(api, user, filter=text, model="item-knn") == eligible - consumed
            assert (
                set(ids(api.call("POST", "/v1/rerank", {"items": IDS, "user_id": user, "filter": text})))
                == eligible
            )
            assert (
                set(client.recommend(user, 20) + client.trending(20, user_id=user))
                <= passing(user) - consumed
            )

    def check_cached(api):
        for (name, feed), (text, read) in zip(feeds.items(), conditions, strict=True):
            if feed["source"] == "similar":
                assert set(cached(api, f"feed:{name}:b7").items) <= passing(None, read, "b7"), text
                continue
            assert set(cached(api, f"feed:{name}").items) <= passing(None, read), text
            for user in users[:3]:
                assert set(cached(api, f"feed:{name}:{settings.stored_id(user)}").items) <= passing(
                    user, read
                ), text
        return set(cached(api, "trending").items) <= passing(None)

    with serving(settings, ["ingest"]) as api, client_of(api) as client, ExitStack() as ranking:
        ranking.enter_context(in_thread("rank", api.settings))
        api.send(taste_events())
        for _ in range(2):
            edit(api)
            check_at_once(api, client)
            eventually(lambda: check_cached(api))
        ranking.close()  # so that the cached values stay as wrong as the next edits make them
        edit(api)
        check_at_once(api, client)
