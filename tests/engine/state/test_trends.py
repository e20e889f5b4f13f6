import numpy as np
import pytest

from stream_rec.engine.query import Query
from stream_rec.engine.state.table import FANS, TREND
from stream_rec.ids import item_key
from tests.support.world import NOW, START, World, taste_events

DAY = 86400


def crowd(item, count, at):
    return [(f"{item}-{at}-{n}", item, "click", {"timestamp": at}) for n in range(count)]


def trending(world, k=10):
    return world.engine.trending(Query(k), NOW).items


def decayed(world, item):
    evidence = world.engine.evidence
    slot = evidence.table.find(np.array([item_key(item)], np.uint64))[0]
    return evidence.table.stats[slot, TREND : TREND + 5] * evidence.trends.fading()


def test_users_halve_with_each_half_life():
    world = World().send(crowd("old", 16, START)).send(crowd("new", 12, START + DAY))
    assert world.engine.clock == START + DAY
    assert decayed(world, "old") == pytest.approx(16 * 0.5 ** np.array([96, 12, 1, 1 / 7, 1 / 60]))
    assert trending(world) == ["new", "old"]


def test_late_events_count_at_their_own_time():
    early, late = crowd("old", 16, START), crowd("new", 12, START + 30 * DAY)
    in_order, reversed_ = World().send(early).send(late), World().send(late).send(early)
    assert reversed_.engine.clock == in_order.engine.clock
    assert decayed(reversed_, "old")[2:] == pytest.approx(decayed(in_order, "old")[2:])


def test_one_user_with_wild_times_ages_nothing():
    world = World().send(crowd("real", 12, START))
    before = decayed(world, "real")
    world.send([("wild", f"w{n}", "click", {"timestamp": START + (300 + n) * DAY}) for n in range(50)])
    assert world.engine.clock == START
    assert (decayed(world, "real") == before).all()
    assert trending(world)[0] == "real"


def test_a_wild_first_event_does_not_set_the_clock():
    world = World().send([("wild", "w", "click", {"timestamp": START + 300 * DAY})])
    assert world.engine.clock == 0
    assert world.send(crowd("real", 12, START)).engine.clock == START


@pytest.mark.parametrize("silence", [0, 1000 * DAY])
def test_one_user_cannot_make_an_item_trend_or_a_neighbour(silence):
    world = World().send(taste_events())
    world.time += silence
    world.send([(f"returning{n}", "a1") for n in range(9)])
    world.send([("pusher", item, event) for event in ("purchase", "like") * 50 for item in ("a0", "spam")])
    for _ in ("before a fit", "after one"):
        assert trending(world, 100)[-1] == "spam"
        assert "spam" not in world.engine.similar("a0", Query(25), NOW).items
        world.train(blend=False)


def test_skips_add_no_popularity():
    world = World().send([(f"u{n}", "skipped", "skip") for n in range(20)] + [("u1", "clicked")])
    assert trending(world) == ["clicked", "skipped"]


def test_watches_count_for_more_than_clicks():
    world = World().send([(f"w{n}", "watched", "watch", {"watch_ratio": 1}) for n in range(5)])
    assert trending(world.send([(f"c{n}", "clicked") for n in range(6)]))[0] == "watched"


@pytest.mark.parametrize("model", ["trending", "popularity"])
def test_the_top_of_a_large_catalogue_is_exact(model):
    random, world = np.random.default_rng(0), World()
    for _ in range(10):
        world.send([(f"u{random.integers(2000)}", f"i{int(1500 * x**2)}") for x in random.random(1500)])
    world.send([("me", "i1400", "impression")])
    evidence = world.engine.evidence
    slots = np.arange(evidence.table.size, dtype=np.int32)
    scores = evidence.trends.trending(slots) if model == "trending" else evidence.table.stats[slots, FANS]
    best = np.sort(scores)[::-1][:100]
    assert world.listing("me", Query(100), model=model).scores == pytest.approx(best / best[0], abs=1e-3)


def test_an_item_that_its_fans_have_turned_against_stops_trending():
    world = World().send(taste_events()).send([(f"fan{n}", "fad", "like") for n in range(40)])
    assert trending(world)[0] == "fad"
    world.send([(f"fan{n}", "fad", "dislike") for n in range(40)])
    assert trending(world, 100)[-1] == world.top("stranger", 100)[-1] == "fad"
    assert decayed(world, "fad") == pytest.approx(0, abs=1e-9)


def test_the_top_stays_exact_when_the_leaders_fall():
    world = World().send([(f"u{n}", f"i{item}") for item in range(300) for n in range(3)])
    trending(world)
    world.send(
        [
            (f"u{n}", f"i{item}", "dislike", {"timestamp": START + 9999})
            for item in range(150, 300)
            for n in range(3)
        ]
    )
    assert sorted(trending(world, 100)) == sorted(f"i{item}" for item in range(50, 150))


def test_dating_ahead_gains_nothing_and_counts_at_its_time_once_the_clock_is_there():
    world = (
        World()
        .send(crowd("real", 12, START))
        .send(crowd("honest", 2, START) + crowd("ahead", 2, START + 3600))
    )
    assert decayed(world, "ahead") == pytest.approx(decayed(world, "honest"))
    world.send(crowd("real", 12, START + 7200))
    assert decayed(world, "ahead")[1] == pytest.approx(2 * 0.5**0.5)


def test_accounts_with_no_history_count_for_less():
    world = World().send(taste_events())
    world.time += 30 * DAY
    world.send([(f"b{n}", "b0") for n in range(9)])
    regulars, fresh = [f"a{n}" for n in range(4)], [f"fresh{n}" for n in range(5)]
    world.send([(user, item) for user in regulars for item in ("seed", "liked")])
    world.send([(user, item) for user in fresh for item in ("seed", "pushed")])
    for listed in (trending(world), world.engine.similar("seed", Query(), NOW).items):
        assert listed.index("liked") < listed.index("pushed")


def test_accounts_with_no_history_count_for_less_on_an_item_with_many_users_too():
    world = World().send(taste_events())
    world.time += DAY
    world.send([(f"{group}{n}", "known") for group in "ab" for n in range(9)])
    world.time += 300 * DAY
    world.send([(f"b{n}", "b0") for n in range(9)])
    world.send([(f"a{n}", "liked") for n in range(4)] + [(f"fresh{n}", "known") for n in range(5)])
    assert trending(world).index("liked") < trending(world).index("known")


def test_repeats_move_the_clock_too():
    regulars = [(f"u{n}", "bread", "purchase") for n in range(9)]
    world = World().send(regulars)
    for week in (1, 2, 3):
        world.send([(*purchase, {"timestamp": START + week * 7 * DAY}) for purchase in regulars])
        assert world.engine.clock == START + week * 7 * DAY
