"""A skip tells what a user is being shown, and a run of them what the user does not want."""

import numpy as np
import pytest

from tests.support.world import World, share_of, taste_events


@pytest.fixture(scope="module", params=[False, True], ids=["default blend", "learned blend"])
def world(request):
    """Everyone takes items of both tags, so only the tag tells them apart."""
    world = World().send(taste_events(users=400, items=80))
    for n in range(160):
        world.describe(f"{'ab'[n // 80]}{n % 80}", tags=("Odd" if n % 2 else "even", "film"))
    return world.train_a_blend() if request.param else world


def odd_ones(world, user):
    return sum(int(item[1:]) % 2 for item in world.top(user, 20))


def test_a_run_of_skips_sinks_their_tag_until_the_user_likes_it_again(world):
    world.send([("me", item, "like") for item in ("a1", "a3", "a5")])
    assert odd_ones(world, "me") >= 5  # about half, by chance
    world.send([("me", f"a{7 + 2 * n}", "skip") for n in range(12)])
    assert odd_ones(world, "me") == 0
    assert odd_ones(world.send([("me", "a77", "like")]), "me") >= 4


def test_a_user_who_has_only_skipped_one_tag_gets_the_other(world):
    assert odd_ones(world.send([("picky", f"a{2 * n}", "skip") for n in range(12)]), "picky") == 20


def test_one_skip_tells_which_shelf_the_user_is_being_shown():
    random = np.random.default_rng(0)
    events = [(*event, "skip" if random.random() < 0.6 else "click") for event in taste_events(users=700)]
    world = World().send(events).train_a_blend().send([("ana", "a1", "skip"), ("bo", "b1", "skip")])
    assert share_of("a", world.top("ana")) == share_of("b", world.top("bo")) == 1
