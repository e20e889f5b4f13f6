"""The rules that hold for every list, on every path."""

import numpy as np
import pytest

from stream_rec.engine.query import Query
from stream_rec.schema.items import Interests
from tests.support.world import NOW, World, taste_events

MODELS = ["hybrid", "popularity", "trending", "cooccurrence", "factors", "content"]
PATHS = {
    **{model: lambda w, q, model=model: w.listing("me", q, model=model) for model in MODELS},
    "all rules": lambda w, q: w.listing("me", q, diversity=0.7, popularity_damping=0.5, exploration=0.5),
    "unknown user": lambda w, q: w.listing("nobody", q),
    "interests": lambda w, q: w.listing("nobody", q, Interests(tags=("even",))),
    "similar": lambda w, q: w.engine.similar("a0", q, NOW),
    "similar to unknown": lambda w, q: w.engine.similar("nothing", q, NOW),
    "trending list": lambda w, q: w.engine.trending(q, NOW),
    "fallback": lambda w, q: w.engine.trending(q, NOW, w.profiles("me"), w.ranking()),
}
CONSUMED = {"a0", "a1", "a2", "a3"}
BLOCKED = {"a4": {"hidden": True}, "a5": {"expires_at": NOW - 1}, "a6": {"deleted": True}}


def own_items(path):
    if path in ("unknown user", "interests", "similar to unknown", "trending list"):
        return set()
    return {"a0"} if path == "similar" else CONSUMED


@pytest.fixture(scope="module")
def world():
    world = World().send([(f"fan{n}", item) for n in range(30) for item in BLOCKED])
    world.send(taste_events(users=200, items=200, each=20))
    for group in "abc":
        for n in range(200):
            world.describe(f"{group}{n}", tags=(group, "odd" if n % 2 else "even", *["rare"] * (n == 150)))
    world.describe("a7", tags=("a", "odd"), expires_at=NOW + 5)
    for item, fields in BLOCKED.items():
        world.describe(item, **fields)
    world.send([("me", "a0"), ("me", "a1", "purchase"), ("me", "a2", "skip"), ("me", "a3", "dislike")])
    return world.train_a_blend()


QUERIES = [
    Query(0),
    Query(10),
    Query(300, explain=True),
    Query(1000),
    Query(10, tags=("rare",), explain=True),
    Query(10, tags=("no such tag",), explain=True),
    Query(500, tags=("c", "odd")),
    Query(50, tags=("c", "odd"), all_tags=True),
    Query(600, exclude=("a9", "unheard of", "b9")),
]


@pytest.mark.parametrize("path", PATHS)
def test_a_list_has_exactly_the_eligible_items_up_to_k(world, path):
    for query in QUERIES:
        match = all if query.all_tags else any
        eligible = {
            item.item_id
            for item in world.catalogue.values()
            if not query.tags or match(tag in item.tags for tag in query.tags)
        }
        eligible -= own_items(path) | set(BLOCKED) | ({"a9", "b9"} if query.exclude else set())
        listing = PATHS[path](world, query)
        assert len(listing.items) == len(set(listing.items)) == min(query.k, len(eligible))
        assert set(listing.items) <= eligible
        assert len(listing.scores) == len(listing.items)
        assert listing.scores == sorted(listing.scores, reverse=True)
        assert np.isfinite(listing.scores).all()
        assert listing.expires == (NOW + 5 if "a7" in listing.items else np.inf)
        assert not query.explain or len(listing.explanations) == len(listing.items)
        assert all(world.engine.allowed(listing.items, query, NOW))


@pytest.mark.parametrize("path", PATHS)
def test_an_empty_system_gives_an_empty_list(path):
    listing = PATHS[path](World(), Query(explain=True))
    assert (listing.items, listing.scores, listing.explanations) == ([], [], [])


def test_an_unknown_user_gets_trending_and_is_told_so(world):
    listing = world.listing("nobody")
    assert listing.items == world.engine.trending(Query(), NOW).items
    assert not listing.personal
    assert world.listing("me").personal


def test_a_batch_gives_each_user_the_list_they_get_alone(world):
    users = ["me", "nobody", "stated", *(f"{group}{n}" for n in range(20) for group in "ab")]
    interests = [Interests(tags=("c",)) if user == "stated" else None for user in users]
    together = world.engine.rank(world.profiles(*users), 20, world.ranking(), NOW, interests)
    for user, stated, listing in zip(users, interests, together, strict=True):
        alone = world.listing(user, Query(20), stated)
        assert (listing.items, listing.personal) == (alone.items, alone.personal)
    items = [f"a{n}" for n in range(30)]
    alone = [world.engine.similar(item, Query(), NOW).items for item in items]
    assert [listing.items for listing in world.engine.similar_lists(items, 10, NOW)] == alone


def test_a_cached_list_is_filtered_as_a_fresh_one_would_be(world):
    items = ["a4", "a5", "a6", "a7", "a8", "b8", "unheard of"]
    assert world.engine.allowed(items, Query(), NOW) == [False] * 3 + [True] * 3 + [False]
    kept = world.engine.allowed(items, Query(tags=("a",)), NOW + 5)
    assert [item for item, keep in zip(items, kept, strict=True) if keep] == ["a8"]


def test_rerank_orders_what_it_knows_and_keeps_what_it_does_not(world):
    given = ["new2", "a1", "b20", "a4", "a20", "new1", "a20"]
    listing = world.engine.rerank(
        world.profiles("me"), given, world.ranking(), NOW, query=Query(explain=True)
    )
    assert listing.items == ["a20", "b20", "new2", "new1", "a1"]
    assert len(listing.scores) == len(listing.explanations) == 5
    for items in ([], ["x", "y"]):
        assert (
            World()
            .engine.rerank(world.profiles("me"), items, world.ranking(), NOW, query=Query(explain=True))
            .items
            == items
        )


def test_consumed_items_stay_out_for_a_user_with_5000_events():
    world = World().send([(user, f"i{n}") for user in ("me", "other") for n in range(5000)])
    world.send([("third", f"left{n}") for n in range(7)])
    fallback = world.engine.trending(Query(), NOW, world.profiles("me")).items
    assert set(world.top("me")) == set(fallback) == {f"left{n}" for n in range(7)}


def test_catalogue_edits_apply_to_the_next_list():
    world = World().send(taste_events())
    world.describe("a1", tags=("old",))
    assert world.listing("b0", Query(tags=("old",))).items == ["a1"]
    world.describe("a1", tags=("new",), hidden=True)
    assert world.listing("b0", Query(tags=("old", "new"))).items == []
    world.describe("a1", tags=("new",))
    assert world.listing("b0", Query(tags=("old",))).items == []
    assert world.listing("b0", Query(tags=("new",))).items == ["a1"]


def test_an_item_deleted_before_its_first_event_stays_out():
    world = World()
    world.describe("a1", deleted=True)
    assert "a1" not in world.send(taste_events()).top("b0", 100)
    assert world.engine.item("a1") is None
