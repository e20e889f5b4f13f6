"""Boosts, pins, quotas and caps, and the reasons that they give."""

import random
from collections import Counter

import pytest

from stream_rec.engine.feeds.feed import Feed
from stream_rec.engine.query import Query, Subject
from stream_rec.schema.items import Item
from stream_rec.settings.feeds import FeedSettings
from tests.support.world import NOW, World, taste_events


@pytest.fixture(scope="module")
def world():
    """The 60 items with events have three creators. Of 3,000 more, 50 have other creators."""
    world, rng = World().send(taste_events()), random.Random(0)
    for n, item_id in enumerate(
        [f"{group}{n}" for group in "ab" for n in range(30)] + [f"x{n}" for n in range(3000)]
    ):
        creator = f"c{n % 3}" if n % 60 != 59 or n < 60 else n
        attributes = {"creator": creator, "n": n, "fresh": n % 97 == 96, "local": n % 89 == 88}
        world.catalogue[item_id] = Item(item_id, tags=tuple(rng.sample("pqrsTUVW", 2)), attributes=attributes)
    world.engine.update_catalogue(world.catalogue.values())
    return world


def feed_of(world, **fields):
    return Feed.of("feed", FeedSettings(**fields), world.ranking(exploration=0))


def listing(world, k=10, user="a0", explain=False, **fields):
    query = Query(k, explain=explain)
    return world.engine.lists(feed_of(world, **fields), world.profiles(user), [Subject(user)], query, NOW)[0]


def why(world, item_id, user="a0", attributes=None, **fields):
    subject = Subject(user, attributes or {})
    return world.engine.why(feed_of(world, **fields), world.profiles(user), subject, Query(50), NOW, item_id)


def values(world, items, name):
    return [world.catalogue[item].attributes[name] for item in items]


def test_a_boost_multiplies_the_score(world):
    plain = listing(world, 15)
    boosted = listing(world, 15, boost=[{"when": f"id = '{plain.items[9]}'", "factor": 1.25}])
    scores = dict(zip(boosted.items, boosted.scores, strict=True))
    assert scores[plain.items[9]] / scores[plain.items[0]] == pytest.approx(1.25 * plain.scores[9], rel=1e-3)


def test_a_boosted_item_is_proposed_even_if_no_scorer_offers_it(world):
    found = listing(world, user="stranger", source="trending", boost=[{"when": "n = 3000", "factor": 1001}])
    assert values(world, found.items[:1], "n") == [3000]


def test_pins_hold_their_places_while_they_may(world):
    plain, consumed = listing(world).items, world.engine.name_of(world.profiles("a0").records["item"][0])
    pins = [
        {"item_id": "x7", "place": 3},
        {"item_id": "x8", "place": 3, "until": NOW + 5},
        {"item_id": plain[0], "place": 12},
        {"item_id": "x9", "until": "2020-01-31"},
        {"item_id": consumed},
        {"item_id": "unknown"},
    ]
    assert listing(world, pin=pins).items == [*plain[1:3], "x7", "x8", *listing(world, 11).items[3:9]]
    assert listing(world, 12, pin=pins).items[11] == plain[0]
    assert listing(world, pin=pins, filter="n != 67").items[2] == "x8"
    assert listing(world, pin=pins, filter="id IN ('x7', 'x1')").items == ["x1", "x7"]


@pytest.mark.parametrize("source", ["personal", "trending", "newest", "because"])
def test_every_beginning_of_a_list_keeps_its_quotas(world, source):
    quotas = [{"when": "fresh", "share": 0.2}, {"when": "local", "share": 0.3}]
    items = listing(world, 50, source=source, quota=quotas, pin=[{"item_id": "x1", "place": 10}]).items
    assert (len(items), items[9]) == (50, "x1")
    for length in range(1, 51):
        assert sum(values(world, items[:length], "fresh")) >= length // 5
        assert sum(values(world, items[:length], "local")) >= length * 3 // 10


def test_a_quota_that_cannot_be_met_leaves_the_list_full(world):
    items = listing(world, quota=[{"when": "n = 500", "share": 0.5}, {"when": "n < 0", "share": 1}]).items
    assert (len(items), items[1]) == (10, "x440")


@pytest.mark.parametrize(
    ("within", "k", "length"), [(10, 50, 50), (None, 30, 30), (None, 100, 56), (4, 1000, 1000)]
)
def test_a_cap_holds_everywhere_and_the_list_is_as_long_as_it_allows(world, within, k, length):
    cap = {"by": "creator", "at_most": 2, "within": within}
    found = listing(world, k, cap=[cap], pin=[{"item_id": "x0", "place": 6}])
    creators = values(world, found.items, "creator")
    assert (len(creators), found.items[5]) == (length, "x0")
    for start in range(length):
        assert max(Counter(creators[start : start + (within or k)]).values()) <= 2
    assert found.scores == sorted(found.scores, reverse=True)


def test_a_cap_by_tags_counts_an_item_for_each(world):
    items = listing(world, 8, cap=[{"by": "tags", "at_most": 1}]).items
    assert sorted(tag for item in items for tag in world.catalogue[item].tags) == sorted("pqrsTUVW")


def test_a_list_is_the_same_in_any_batch(world):
    rules = {
        "cap": [{"by": "creator", "at_most": 1, "within": 5}],
        "quota": [{"when": "fresh", "share": 0.2}],
    }
    rules |= {"filter": "n < user.most", "boost": [{"when": "local", "factor": 3}]}
    feed, users = feed_of(world, **rules), [f"{group}{n}" for group in "ab" for n in range(15)]
    subjects = [Subject(user, {"most": (40, 140, 4000)[n % 3]}) for n, user in enumerate(users)]
    together = world.engine.lists(feed, world.profiles(*users), subjects, Query(12), NOW)
    for user, subject, found in zip(users, subjects, together, strict=True):
        assert (
            found.items == world.engine.lists(feed, world.profiles(user), [subject], Query(12), NOW)[0].items
        )


def test_why_gives_the_place_and_the_rules(world):
    rules = {"pin": [{"item_id": "x28", "place": 4}], "boost": [{"when": "local", "factor": 1.5}]}
    verdict = why(world, "x28", **rules)
    assert (verdict.place, verdict.reasons[0], verdict.reasons[-1]) == (4, "pinned", "boosted 1.5x, as local")
    assert listing(world, 4, explain=True, **rules).explanations[3].reasons == verdict.reasons

    second = listing(world, filter="creator = 'c0'").items[1]
    verdict = why(world, second, cap=[{"by": "creator", "at_most": 1}])
    assert (verdict.place, verdict.reasons[1]) == (None, "held back by the cap of 1 where creator is c0")


def test_why_not_names_each_cause_and_no_value_of_the_user(world):
    text = "n < 5 AND creator = user.secret AND user.country IS NOT NULL AND n > 0"
    assert why(world, "x0", attributes={"secret": "hush"}, filter=text).reasons == [
        "it fails the filter n < 5 (n is 60)",
        "it fails the filter creator = user.secret (creator is c0)",
        "it fails the filter user.country IS NOT NULL (user.country is missing)",
    ]
    consumed = world.engine.name_of(world.profiles("a0").records["item"][0])
    assert why(world, consumed).reasons == ["the user has already acted on it"]
    assert why(world, "nope").reasons == ["nothing is known about it"]
    assert why(world, "x1", source="continue").reasons == ["the user has no unfinished viewing of it"]


def test_why_names_a_penalty():
    world = World().send(taste_events()).send([("me", "a1")] + [("me", "a2", "impression")] * 4)
    assert why(world, "a2", "me").reasons[-1] == "keeps 49% of its score, as it was shown without a response"
