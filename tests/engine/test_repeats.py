"""Which consumed items the `repeat` setting lets return, and when."""

import pytest

from stream_rec.engine.query import Query
from tests.support.world import NOW, World, taste_events

DAY = 86400
WEEKLY = {"purchase": 7 * DAY}


def day_of_return(repeat, events):
    """The first day, of 30, on which `soap` is listed for a user with these (day, event) pairs on it."""
    world = World(ranking={"repeat": repeat})
    start = world.time
    for day in range(30):
        world.time = start + day * DAY
        # A second user, so that the batch is more than one profile.
        own = [(user, "soap", name) for on, name in events if on == day for user in ("me", "other")]
        world.send([*own, ("other", f"else{day}")])
        world.time += 3600
        world.send([(f"passer{day}-{n}", "bread") for n in range(9)])
        _, mine = world.engine.rank(world.profiles("other", "me"), 50, world.ranking(), NOW)
        fallback = world.engine.trending(Query(50), NOW, world.profiles("me"), world.ranking())
        assert ("soap" in mine.items) == ("soap" in fallback.items)
        if "soap" in mine.items and day >= events[-1][0]:
            return day
    return None


@pytest.mark.parametrize(
    ("repeat", "events", "day"),
    [
        (WEEKLY, [(0, "purchase")], 7),
        (WEEKLY, [(0, "view"), (1, "cart"), (2, "purchase")], 9),
        (WEEKLY, [(0, "impression"), (0, "click"), (0, "purchase"), (3, "like"), (5, "view")], 7),
        (WEEKLY, [(0, "purchase"), (4, "purchase")], 11),
        (WEEKLY, [(0, "skip"), (1, "purchase")], 8),
        (WEEKLY, [(0, "purchase"), (8, "skip")], 15),
        (WEEKLY | {"skip": DAY}, [(0, "purchase"), (8, "skip")], 9),
        (WEEKLY, [(0, "purchase"), (1, "dislike")], None),
        (WEEKLY, [(0, "view"), (0, "cart")], None),
        (WEEKLY | {"view": DAY}, [(0, "view")], 1),
        (WEEKLY | {"view": DAY}, [(0, "purchase"), (1, "view")], 7),
        ({"view": DAY}, [(0, "view"), (0, "purchase"), (1, "view")], None),
        ({"skip": 0}, [(0, "skip")], None),
        ({}, [(0, "purchase")], None),
    ],
)
def test_the_day_on_which_an_item_returns(repeat, events, day):
    assert day_of_return(repeat, events) == day


def test_an_item_that_returns_is_offered_among_many():
    world = World(ranking={"repeat": {"purchase": 3600}}).send(taste_events())
    world.send([("me", "a1", "view"), ("me", "a1", "purchase"), ("me", "a2", "click")])
    world.time += 3600
    world.send([(f"later{n}", "b1") for n in range(9)])
    assert {"a1", "a2"} & set(world.top("me", 30)) == {"a1"}
