"""The trending list is learned from the stream, and resists a push whatever it has learned."""

import numpy as np
import pytest

from stream_rec.engine.query import Query
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.state.trends import TrendMix
from tests.support.world import NOW, START, World, taste_events


def stream(choose, gap):
    """3,000 visitors, `gap` seconds apart, who each click the item that `choose` gives for their number."""
    return World().send([(f"u{n}", choose(n), "click", {"timestamp": START + gap * n}) for n in range(3000)])


def trending(world, k=10):
    return world.engine.trending(Query(k), NOW).items


def test_where_items_last_an_hour_the_latest_comes_to_lead():
    world = stream(lambda n: f"story{(n + 44) // 60}", 60)
    world.send([(f"late{n}", "breaking", "click", {"timestamp": START + 60 * (3000 + n)}) for n in range(16)])
    assert trending(world)[0] != "breaking"
    world.train()
    assert trending(world)[0] == "breaking"


def test_where_demand_is_steady_a_flurry_does_not_lead_and_the_mix_is_stored_and_kept():
    random = np.random.default_rng(0)
    world = stream(lambda n: f"i{int(60 ** random.random())}", 1800)
    world.send([(f"late{n}", "flurry", "click", {"timestamp": START + 1800 * 3000}) for n in range(9)])
    assert trending(world)[0] == "flurry"
    learned = world.train().trend_mix
    assert trending(world)[0] == world.top("stranger")[0] == "i1"
    assert Model.from_arrays(world.train(blend=False).to_arrays()).trend_mix == learned != TrendMix()


@pytest.mark.parametrize("signal", [0.0, 1.0])
@pytest.mark.parametrize("span", range(5))
def test_under_any_mix_one_user_and_skips_raise_nothing_and_the_learner_sees_the_real_scores(span, signal):
    world = World().send(taste_events())
    mix = TrendMix(tuple(1.0 if one == span else 1e-6 for one in range(5)), signal)
    world.engine.use(Model(trend_mix=mix))
    world.send([("a0", "spam", "purchase")] * 50 + [(f"b{n}", "skipped", "skip") for n in range(50)])
    assert trending(world, 100)[-2:] == ["spam", "skipped"]
    trends, slots = world.engine.evidence.trends, np.arange(62, dtype=np.int32)
    assert mix.scores(trends.ingredients(slots)) == pytest.approx(trends.trending(slots), rel=1e-4)
