import numpy as np
import pytest

from stream_rec.evaluation import cache
from stream_rec.evaluation.cache import LIST_SECONDS, NO_LIST, cached_places
from stream_rec.evaluation.plan import Plan
from stream_rec.evaluation.run import evaluate
from stream_rec.evaluation.splits import make_split
from stream_rec.settings import Settings
from stream_rec.settings.storage import ListSettings
from tests.evaluation.logs import SETTINGS, history_of, random_rows, written


def places(split, **lists):
    return cached_places(split, Settings(lists=lists, redis_options={"shards": 2}))


def lists_a_minute(count):
    """The budget for so many lists between two events of a made-up log."""
    return count * LIST_SECONDS / 60


@pytest.mark.parametrize(
    ("lists", "right"),
    [
        ({"refresh_cores": 0}, [5, NO_LIST, 7]),  # at the start of the test; d is new; after a1
        ({"max_age_seconds": 1}, [5, NO_LIST, 9]),
        ({"max_age_seconds": 170}, [5, NO_LIST, 9]),
        ({"max_age_seconds": 190}, [5, NO_LIST, 7]),
        ({"max_age_seconds": 1, "ttl_days": 100 / 86400}, [NO_LIST] * 3),
        ({"refresh_cores": 0, "ttl_days": 100 / 86400}, [NO_LIST] * 3),
    ],
)
def test_a_list_is_as_old_as_the_settings_let_it_get(lists, right):
    split = make_split(written("a1 b1 b2 b3 c1   a3 a1 b4- d5 a6"), Plan(test_share=0.5))
    assert split.places.tolist() == [5, 8, 9]
    assert places(split, **lists).tolist() == right


def test_lists_are_as_old_as_the_budget_makes_them_however_few_users_stand_for_all(monkeypatch):
    split = make_split(history_of(random_rows(20_000, 2000, 500)), Plan(test_share=0.2, targets=300))
    ages = []
    for others in (2000, 100):
        monkeypatch.setattr(cache, "_OTHERS", others)
        found = places(split, refresh_cores=lists_a_minute(20))
        ages.append(np.mean((split.places - found)[found != NO_LIST]))
    assert ages == pytest.approx([2000 / 20 / 2] * 2, rel=0.15)  # half of one pass


def test_a_cached_feed_halves_the_turns_that_a_budget_buys():
    split = make_split(history_of(random_rows(3000, 300, 500)), Plan())
    feeds = {"home": {"cached": True}, "live": {}, "like": {"source": "similar", "cached": True}}
    with_feed = Settings(lists={"refresh_cores": lists_a_minute(20)}, feeds=feeds)
    plain = Settings(lists={"refresh_cores": lists_a_minute(20)})
    assert np.array_equal(cached_places(split, with_feed), cached_places(split, plain, crowd=2))
    assert not np.array_equal(cached_places(split, with_feed), cached_places(split, plain))


def test_regular_users_find_younger_lists_than_those_long_away():
    once = [(f"once{n}", 0, "click") for n in range(400)]
    regular = random_rows(10_000, 400, 5000)
    regular[-400::2] = [(user, 1, "click") for user, _, _ in once[:200]]
    history = history_of(once + regular)
    split = make_split(history, Plan(test_share=0.1))
    ages = (split.places - places(split, refresh_cores=lists_a_minute(10)))[split.places > 10_000]
    away = split.users[split.places > 10_000] < 400
    assert ages[away].mean() > 2.5 * ages[~away].mean()


@pytest.mark.parametrize(("cores", "recall"), [(0, 0), (0.25, 1)])
def test_only_the_refresh_brings_news_into_a_cached_list(cores, recall):
    rows = random_rows(1800, 100, 50) + [(user, "news", "click") for user in range(100)]
    plan = Plan(models=["trending"], test_share=100 / len(rows), k=1)
    settings = SETTINGS.model_copy(update={"lists": ListSettings(refresh_cores=cores)})
    row = evaluate(history_of(rows), [], settings, plan).rows["trending"]
    assert row.scores.recall.value > 0.8
    assert row.cached.recall.value == pytest.approx(recall * row.scores.recall.value, abs=0.02)
