import pytest

from stream_rec.live.writing.attribution import places
from stream_rec.roles.serve.requests import MODELS
from tests.support.api import ids
from tests.support.world import share_of

EVERYTHING = {f"{group}{n}" for group in "ab" for n in range(30)}
PATHS = {
    "personal": ("/v1/recommendations", {"user_id": "a1"}),
    "fallback": ("/v1/recommendations", {"user_id": "stranger"}),
    "anonymous": ("/v1/recommendations", {"context": ["a3", "a4"]}),
    "classic": ("/v1/recommendations", {"user_id": "a1", "model": "item-knn"}),
    "similar": ("/v1/similar-items", {"item_id": "a3"}),
    "similar for a user": ("/v1/similar-items", {"item_id": "a3", "user_id": "a1"}),
    "trending": ("/v1/trending", {}),
    "trending for a user": ("/v1/trending", {"user_id": "a1"}),
}
on_every_path = pytest.mark.parametrize(("path", "who"), PATHS.values(), ids=PATHS)


def position_in(answer, item):
    """As ingest reads it from the list's id."""
    return places([answer["list_id"]], [item], [answer["variant"]])[1, 0]


def eligible(api, who):
    consumed = api.get("/v1/users", user_id="a1")["items"] if who.get("user_id") == "a1" else []
    return EVERYTHING - {item["item_id"] for item in consumed} - {who.get("item_id"), *who.get("context", ())}


def test_each_taste_gets_its_own_list_from_the_cache(planted):
    for group in "ab":
        planted.send([(f"new-{group}", f"{group}{n}") for n in range(3)])
        answer = planted.recommend(f"new-{group}")
        assert (answer["source"], answer["cached"]) == ("personal", True)
        assert share_of(group, ids(answer)) >= 0.9
        assert position_in(answer, ids(answer)[2]) == 3


def test_an_unknown_user_gets_trending_labelled_so(planted):
    trending = ids(planted.get("/v1/trending"))
    for answer in (planted.recommend("stranger"), planted.recommend(context="no such item")):
        assert (answer["source"], ids(answer)) == ("trending", trending)
    assert planted.get("/v1/similar-items", item_id="no such item")["source"] == "trending"


def test_a_visitor_gets_a_list_from_context_and_nothing_is_stored(planted):
    users = planted.store.shards.count_users()
    answer = planted.recommend(context=["b1", "b2"])
    assert answer["source"] == "personal"
    assert share_of("b", ids(answer)) >= 0.9
    assert planted.store.shards.count_users() == users


@on_every_path
def test_a_list_has_exactly_the_eligible_items_up_to_k(planted, path, who):
    allowed = eligible(planted, who)
    even = {item for item in allowed if int(item[1:]) % 2 == 0}
    of_b = {item for item in allowed if item[0] == "b"}
    best = ids(planted.get(path, **who))[:4]
    for filters, expected in (
        ({}, allowed),
        ({"tag": "b"}, of_b),
        ({"tag": ["b", "even"]}, of_b | even),
        ({"tag": ["b", "even"], "tag_mode": "all"}, of_b & even),
        ({"tag": "no such tag"}, set()),
        ({"exclude": best}, allowed - set(best)),
    ):
        for k in (1, 12, 50, 1000):
            answer = planted.get(path, k=k, **who, **filters)
            scores = [item["score"] for item in answer["items"]]
            assert len(set(ids(answer))) == len(scores) == min(k, len(expected)), (filters, k)
            assert set(ids(answer)) <= expected
            assert scores == sorted(scores, reverse=True)


@on_every_path
def test_pages_cover_the_list_once_and_end_with_an_empty_one(planted, path, who):
    seen, cursor = [], None
    while (page := planted.get(path, k=17, cursor=cursor, **who))["items"]:
        assert position_in(page, ids(page)[0]) == len(seen) + 1
        seen, cursor = seen + ids(page), page["next_cursor"]
    assert page["next_cursor"] is None
    assert sorted(seen) == sorted(eligible(planted, who))


def test_pages_never_repeat_while_events_turn_the_list_round(planted):
    planted.send([("pager", "a0")])
    seen, cursor, clicked = [], None, {"a0"}
    while (page := planted.recommend("pager", k=8, cursor=cursor))["items"]:
        assert not clicked & set(ids(page))
        seen, cursor = seen + ids(page), page["next_cursor"]
        clicked.add(latest := f"{'ab'[len(clicked) % 2]}{len(clicked)}")
        planted.send([("pager", latest, "purchase")])
    assert len(seen) == len(set(seen))
    assert set(seen) | clicked == EVERYTHING


@on_every_path
def test_explanations_give_reasons_and_shares(planted, path, who):
    for item in planted.get(path, explain=True, details=True, **who)["items"]:
        assert item["reasons"]
        assert sum(item["shares"].values()) == pytest.approx(1, abs=0.01)
        assert (item["title"], item["tags"][0]) == (f"Film {item['item_id']}", item["item_id"][0])


def test_a_reason_names_what_the_user_did(planted):
    planted.send([("watcher", "b7", "watch")])
    first = planted.recommend("watcher", explain=True)["items"][0]
    assert "because you watched Film b7" in first["reasons"]


def test_diversity_mixes_the_groups(planted):
    assert share_of("b", ids(planted.recommend("a2", diversity=1))) > share_of(
        "b", ids(planted.recommend("a2"))
    )


def test_items_shown_again_and_again_sink(planted):
    planted.send([("bored", "a5")])
    top = ids(planted.recommend("bored"))[0]
    planted.send([("bored", top, "impression")] * 12)
    assert top not in ids(planted.recommend("bored"))
    assert top in ids(planted.recommend("bored", k=60))


@pytest.mark.parametrize("model", MODELS)
def test_every_model_can_be_chosen(planted, model):
    known, unknown = planted.recommend("a2", model=model), planted.recommend("stranger", model=model)
    assert len(ids(known)) == len(ids(unknown)) == 10
    assert unknown["source"] == "trending"
    # Clicks are all of one strength, which leaves nothing for the methods that work on differences.
    if model in ("cooccurrence", "content", "item-knn", "item-knn-llr", "user-knn", "als", "content-dot"):
        assert share_of("a", ids(known)) >= 0.8


def test_similar_users_share_the_taste(planted):
    users = planted.get("/v1/similar-users", user_id="b3", k=5)["users"]
    assert len(users) == 5
    assert all(user["user_id"][0] == "b" or user["user_id"] in ("new-b", "watcher") for user in users)
    assert "b3" not in [user["user_id"] for user in users]
    assert planted.get("/v1/similar-users", user_id="stranger") == {"users": []}


def test_rerank_orders_and_keeps_what_it_does_not_know(planted):
    planted.send([("sorter", "a1"), ("sorter", "a2")])
    given = ["a1", "mystery", "b4", 42, "a9", "b4"]
    expected = ["a9", "b4", "mystery", "42", "a1"]
    assert ids(planted.call("POST", "/v1/rerank", {"user_id": "sorter", "items": given})) == expected
    assert ids(planted.call("POST", "/v1/rerank", {"items": given}, user_id="sorter")) == expected
    assert ids(planted.call("POST", "/v1/rerank", {"items": given, "context": ["a1", "a2"]})) == expected
    assert set(ids(planted.call("POST", "/v1/rerank", {"items": given}, user_id="stranger"))) == set(expected)
    assert ids(planted.call("POST", "/v1/rerank", {"items": []}, user_id="sorter")) == []


def test_stated_interests_seed_a_list_and_can_be_cleared(planted):
    planted.call("PUT", "/v1/users", {"tags": ["b"]}, user_id="onboarded")
    answer = planted.recommend("onboarded")
    assert (answer["source"], share_of("b", ids(answer))) == ("personal", 1)
    planted.call("PUT", "/v1/users", {}, user_id="onboarded")
    assert planted.recommend("onboarded")["source"] == "trending"


def test_an_anonymous_id_is_merged_at_log_in(planted):
    planted.send([("cookie-1", f"b{n}") for n in range(3)])
    planted.call("POST", "/v1/users/merge", user_id="member", anonymous_id="cookie-1")
    answer = planted.recommend("member", k=60)
    assert share_of("b", ids(answer)[:10]) >= 0.9
    assert set(ids(answer)) == EVERYTHING - {"b0", "b1", "b2"}


def test_the_weights_can_be_inspected(planted):
    model = planted.get("/v1/model")
    assert sum(model["weights"].values()) == pytest.approx(1, abs=0.01)
    assert model["pinned"] is None


def test_the_dot_product_model_gives_the_textbook_score(start):
    api, taste = start(roles=["ingest"]), {"romance": 0.9, "action": 0.1}
    api.describe({"item_id": "love", "features": taste}, {"item_id": "war", "features": {"action": 1}})
    api.call("PUT", "/v1/users", {"features": taste}, user_id="ana")
    best = api.recommend("ana", model="content-dot")["items"][0]
    assert best == {"item_id": "love", "score": pytest.approx(0.82)}


def test_damping_sinks_a_hit_and_exploration_gives_a_new_item_a_hearing(start):
    variants = {
        "plain": {"ranking": {"exploration": 0}},
        "damped": {"ranking": {"exploration": 0, "popularity_damping": 1}},
        "curious": {"ranking": {"exploration": 0.5}},
    }
    api = start(roles=["ingest"], experiment={"variants": variants}).plant()
    api.describe({"item_id": "debut"})
    users = {api.settings.experiment.variant_of(f"user{n}"): f"user{n}" for n in range(40)}
    api.send([(f"fan{n}", "a9") for n in range(1000)] + [(user, "a1") for user in users.values()])
    lists = {variant: ids(api.recommend(user, k=50)) for variant, user in users.items()}
    assert lists["plain"].index("a9") < [*lists["damped"], "a9"].index("a9")
    assert "debut" in lists["curious"][5:10]
    assert "debut" not in lists["plain"][:10]
