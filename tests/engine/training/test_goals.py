"""Each goal in use has a blend of its own."""

import numpy as np
import pytest

from stream_rec.engine.query import Query
from stream_rec.engine.ranking.aims import Aim
from stream_rec.engine.ranking.blend import TASTE_BLEND, LearnedBlend
from stream_rec.engine.ranking.model import Model
from tests.support.world import World, share_of, taste_events

TASTE, PURCHASE = Aim("taste"), Aim("next", ("purchase",))
FEEDS = {"home": {"goal": "taste"}, "sell": {"goal_events": ["purchase"]}}


@pytest.fixture(scope="module")
def detours():
    """Users keep to their own group's items, but for short runs of the other group's, in a fixed order."""
    random, events = np.random.default_rng(0), []
    for user in range(300):
        own, other = ("ab", "ba")[user % 2]
        items, start = [f"{own}{n}" for n in random.permutation(60)[:24]], random.integers(60)
        at = random.integers(6, 14)
        items[at:at] = [f"{other}{(start + step) % 60}" for step in range(3)]
        events += [(f"u{user}", item) for item in items]
    world = World(feeds=FEEDS).send(events).train_a_blend()
    return world.send([("me", item) for item in (*(f"a{7 * n}" for n in range(8)), "b5", "b6")])


def test_next_follows_a_detour_and_taste_does_not(detours):
    assert isinstance(detours.engine.model.blend_for(TASTE), LearnedBlend)
    assert detours.top("me")[0] == "b7"
    assert share_of("a", detours.top("me", goal="taste")) == 1
    explanation = detours.listing("me", Query(explain=True), goal="taste").explanations[0]
    assert max(explanation.shares, key=explanation.shares.get) == "affinity"
    assert explanation.reasons[0].startswith("because you clicked a")


def test_the_blends_are_stored_and_outlast_a_quick_refit(detours):
    model, scores = detours.engine.model, detours.listing("me", goal="taste").scores
    detours.engine.use(Model.from_arrays(model.to_arrays()))
    assert detours.listing("me", goal="taste").scores == pytest.approx(scores, abs=0.02)
    assert np.array_equal(
        detours.train(blend=False).other_blends[TASTE].linear, model.other_blends[TASTE].linear
    )
    detours.engine.use(model)


def test_a_goal_that_nobody_has_reached_has_the_blend_for_any_event(detours):
    model = detours.engine.model
    assert model.info["other_blends"]["next (purchase)"] == {"examples": 0, "blend_replaced": False}
    assert model.blend_for(PURCHASE) is model.blend
    assert model.blend_for(Aim("taste", ("like",))) is model.blend_for(TASTE)


def test_taste_is_personal_before_any_fit_and_costs_nothing_while_it_is_not_in_use():
    world = World().send(taste_events())
    assert world.engine.model.blend_for(TASTE) is TASTE_BLEND
    assert share_of("b", world.top("b0", goal="taste")) == 1
    assert "affinity" not in world.train().parts
    pinned = World(ranking={"weights": {"affinity": 1}}).send(taste_events())
    assert "affinity" in pinned.train(blend=False).parts
    assert share_of("b", pinned.top("b0")) == 1


def test_goal_events_favour_what_is_bought_over_what_is_only_looked_at():
    """A purchase weighs as a view does here, so only the goal tells them apart."""
    random, events = np.random.default_rng(0), []
    for user in range(550):
        looked = [f"bait{n}" for n in random.permutation(30)[:8]]
        bought = [f"good{n}" for n in random.permutation(30)[:3]]
        events += [(f"u{user}", item, "view") for item in random.permutation(looked + bought).tolist()]
        events += [(f"u{user}", item, "purchase") for item in bought]
    world = World(feeds=FEEDS, signals={"weights": {"purchase": 0.2}}).send(events)
    world.train()
    world.send([("me", "bait1", "view"), ("me", "good1", "view")])
    assert share_of("bait", world.top("me")) == 1
    assert share_of("good", world.top("me", goal_events=("purchase",))) == 1
