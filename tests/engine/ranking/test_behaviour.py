"""What users should notice in their lists, before any fit and with a learned blend."""

import numpy as np
import pytest

from stream_rec.engine.query import Query
from stream_rec.engine.ranking.blend import fixed_blend
from stream_rec.engine.ranking.model import Model
from stream_rec.schema.items import Interests
from tests.support.world import NOW, World, share_of, taste_events


def planted(trained):
    world = World().send(taste_events(users=600, groups="abc", items=40))
    for group, tag in zip("abc", ("jazz", "metal", "folk"), strict=True):
        for n in range(40):
            world.describe(f"{group}{n}", title=f"Record {group}{n}", tags=(tag,))
    return world.train_a_blend() if trained else world


@pytest.fixture(scope="module", params=[False, True], ids=["default blend", "learned blend"])
def world(request):
    return planted(request.param)


@pytest.mark.parametrize("model", ["hybrid", "cooccurrence", "content"])
def test_taste_groups_get_different_lists(world, model):
    assert share_of("a", world.top("a0", model=model)) == share_of("b", world.top("b0", model=model)) == 1


def test_a_list_is_personal_after_one_event(world):
    assert share_of("b", world.send([("newcomer", "b3")]).top("newcomer")) == 1


@pytest.mark.parametrize("history", [5, 25])
def test_the_list_follows_a_switch_of_taste_within_three_events(world, history):
    user = f"switcher{history}"
    assert share_of("a", world.send([(user, f"a{n}") for n in range(history)]).top(user)) == 1
    assert share_of("b", world.send([(user, f"b{n}") for n in range(3)]).top(user)) >= 0.7


def test_stated_interests_seed_the_list(world):
    listing = world.listing("nobody", Query(explain=True), Interests(tags=("folk",)))
    assert listing.personal
    assert share_of("c", listing.items) == 1
    assert listing.explanations[0].reasons[0] == "matches your interests"


def test_neighbours_of_a_disliked_item_sink(world):
    start = ["a1", "b1", "a2", "b2"]
    world.send([(user, item) for user in ("plain", "skipper", "critic") for item in start])
    world.send([("skipper", "b9", "skip"), ("critic", "b9", "dislike")])

    def places(user):
        return np.mean([place for place, item in enumerate(world.top(user, 120)) if item.startswith("b")])

    assert places("plain") - 1 < places("skipper") < places("critic")
    assert share_of("b", world.top("critic")) == 0 < share_of("b", world.top("plain"))


def test_an_item_shown_again_and_again_sinks(world):
    first = world.send([("bored", "a1")]).top("bored")[0]
    assert world.send([("bored", first, "impression")] * 2).top("bored")[0] == first
    assert first not in world.send([("bored", first, "impression")] * 6).top("bored")
    assert world.top("bored", fatigue=0)[0] == first


def test_diversity_brings_in_a_second_taste(world):
    world.send([("mixed", item) for item in ("c1", "a1", "a2", "a3", "a4", "a5")])
    assert share_of("a", world.top("mixed")) == 1
    assert 0.3 <= share_of("a", world.top("mixed", diversity=1)) < 1


def test_pinned_weights_replace_the_blend(world):
    assert (
        world.top("a0", weights={"popularity": 2.0}) == world.top("a0", model="popularity") != world.top("a0")
    )


def test_explanations_name_the_users_own_item(world):
    world.send([("viewer", "c5", "watch", {"watch_ratio": 0.9})])
    for explanation in world.listing("viewer", Query(explain=True)).explanations:
        assert sum(explanation.shares.values()) == pytest.approx(1)
        assert any("you watched Record c5" in reason for reason in explanation.reasons)
    for explanation in world.listing("nobody", Query(explain=True)).explanations:
        assert (explanation.reasons, explanation.shares) == (["trending now"], {"trending": 1})


@pytest.mark.parametrize("trained", [False, True])
def test_an_item_with_only_metadata_has_neighbours_and_reaches_the_right_users(trained):
    world = planted(trained)
    world.describe("fresh", tags=("metal",))
    assert share_of("b", world.engine.similar("fresh", Query(), NOW).items) == 1
    assert np.mean(["fresh" in world.top(f"b{n}", 50) for n in range(30)]) > 0.8
    assert not any("fresh" in world.top(f"a{n}", 20, exploration=0) for n in range(30))


def test_liking_a_brand_new_item_brings_up_its_siblings_under_a_blend_that_ignores_content():
    world = planted(trained=False)
    world.engine.use(Model(blend=fixed_blend(("trending", 1.0))))
    for n in range(3):
        world.describe(f"polka{n}", tags=("polka",))
    assert set(world.send([("me", "polka0", "like")]).top("me", 2)) == {"polka1", "polka2"}


def test_a_new_item_is_recommended_without_a_refit():
    world = planted(trained=False)
    world.train(blend=False)
    world.send([(f"b{n}", item) for n in range(30) for item in ("b39", "novel")])
    assert "novel" in world.send([("me", "b39")]).top("me")


def test_embeddings_find_the_nearest_items_in_a_large_catalogue():
    random, world = np.random.default_rng(0), World()
    centres = random.standard_normal((300, 32))
    for n in range(3000):
        world.describe(
            f"{n % 300}-{n}", embedding=tuple(centres[n % 300] + 0.25 * random.standard_normal(32))
        )
    found = [share_of(f"{n}-", world.engine.similar(f"{n}-{n}", Query(5), NOW).items) for n in range(50)]
    assert np.mean(found) > 0.85


def test_damping_lowers_popular_items():
    world = World().send(
        taste_events() + [(f"a{n}", "hit") for n in range(60)] + [(f"x{n}", "hit") for n in range(200)]
    )
    world.send([("me", "a1")])
    assert world.top("me", 60, popularity_damping=1).index("hit") > world.top("me", 60).index("hit") + 10


def test_exploration_gives_new_items_their_share_below_the_first_five():
    world = World().send(taste_events(users=200, items=60))
    for n in range(20):
        world.describe(f"new{n}")

    def new_places(share):
        lists = [world.top(f"a{n}", 25, exploration=share) for n in range(100)]
        return np.array([[item.startswith("new") for item in items] for items in lists])

    assert not new_places(0).any()
    assert not new_places(0.1)[:, :5].any()
    assert new_places(0.1)[:, 5:].mean() == pytest.approx(0.1, abs=0.02)
