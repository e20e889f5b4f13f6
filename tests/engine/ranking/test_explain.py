"""A reason names the item that adds most to the score, and what the user really did to it."""

import pytest

from stream_rec.engine.feeds.feed import Feed
from stream_rec.engine.query import Query, Subject
from stream_rec.signals.records import Profiles
from tests.support.world import NOW, World, taste_events


@pytest.fixture(scope="module", params=[False, True], ids=["default blend", "learned blend"])
def world(request):
    world = World().send(taste_events(users=600, groups="abc", items=25))
    return world.train_a_blend() if request.param else world


def named(listing, opening):
    """For each listed item that has such a reason, the rest of it."""
    return {
        item: reason.removeprefix(opening)
        for item, explanation in zip(listing.items, listing.explanations, strict=True)
        for reason in explanation.reasons
        if reason.startswith(opening)
    }


def test_each_item_is_put_down_to_its_own_cause_and_not_to_the_latest(world):
    world.send([("mixed", item) for item in ("a1", "b1", "c1")])
    causes = named(world.listing("mixed", Query(60, explain=True)), "because you clicked ")
    assert len(set(causes.values())) > 1
    assert all(cause == f"{item[0]}1" for item, cause in causes.items())


def test_so_it_is_among_several_seed_items(world):
    feed, query = Feed("similar", "similar", world.ranking()), Query(40, explain=True)
    [listing] = world.engine.lists(feed, Profiles.empty(1), [Subject(seeds=["a1", "b1"])], query, NOW)
    causes = named(listing, "goes with ")
    assert causes
    assert all(cause == f"{item[0]}1" for item, cause in causes.items())


@pytest.mark.parametrize(
    ("events", "deed"),
    [
        ([("watch", {"watch_ratio": 0.02})], "started a1"),
        ([("watch", {"watch_ratio": 0.02}), ("watch", {"watch_ratio": 0.9})], "watched a1"),
        ([("watch",)], "watched a1"),
        ([("purchase",), ("click",)], "bought a1"),
        ([("click",), ("like",), ("unlike",)], "clicked a1"),
        ([("view",), ("cart",)], "put a1 in your cart"),
    ],
)
def test_the_verb_is_true(world, events, deed):
    world.send([(repr(events), "a1", *event) for event in events])
    assert set(named(world.listing(repr(events), Query(explain=True)), "because you ").values()) == {deed}


def test_a_match_of_content_is_put_down_to_the_item_that_shares_it():
    world = World()
    for item, tag in (("kettle", "tea"), ("pot", "tea"), ("spade", "garden"), ("rake", "garden")):
        world.describe(item, title=f"{{{item}}}", tags=(tag,))
    listing = world.send([("me", "kettle", "purchase"), ("me", "spade")]).listing("me", Query(explain=True))
    assert named(listing, "similar in content: you ") == {"pot": "bought {kettle}", "rake": "clicked {spade}"}
