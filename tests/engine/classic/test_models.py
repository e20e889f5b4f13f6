"""One suite for every classic model."""

import subprocess
import sys
import tracemalloc
from functools import cache

import numpy as np
import pytest

from stream_rec.engine import classic
from stream_rec.errors import StreamRecError
from stream_rec.evaluation.history import History
from stream_rec.ids import item_key
from stream_rec.schema.events import EventParser
from stream_rec.schema.items import Interests, Item
from stream_rec.settings import Settings
from stream_rec.signals.records import Profiles

SETTINGS = Settings(training={"factors": 4})
TASTES = ("romance", "action", "horror")
CATALOGUE = [Item(f"{taste}{n}", tags=(taste, f"decade{n % 3}")) for taste in TASTES for n in range(20)]
NAMES = {item_key(item.item_id): item.item_id for item in CATALOGUE}


def profiles(*users):
    """Each user is a list of (item, event)."""
    events = [
        {"user_id": user, "item_id": item, "event": event, "timestamp": 1e9 + 100 * step}
        for user, acts in enumerate(users)
        for step, (item, event) in enumerate(acts)
    ]
    return History.of(EventParser(SETTINGS).parse_objects(events)[0], SETTINGS).profiles


def audience(dislikes):
    """User u likes half the items of taste u % 3, and may dislike a few of the others."""
    random = np.random.default_rng(0)
    return profiles(
        *(
            [
                (f"{taste}{n}", "like" if taste == TASTES[user % 3] else "dislike")
                for taste in TASTES
                for n in random.choice(20, 10 if taste == TASTES[user % 3] else dislikes, replace=False)
            ]
            for user in range(450)
        )
    )


@cache
def fitted(name, dislikes=4):
    return classic.fit(name, audience(dislikes), CATALOGUE, SETTINGS)


def fan_of(taste, event="like"):
    return [(f"{taste}{n}", event) for n in range(6)]


def listed(model, profile, interests=None):
    return [NAMES[key] for key in model.top(profile, 10, interests)[0].tolist()]


every_model = pytest.mark.parametrize("name", classic.MODELS)


@every_model
@pytest.mark.parametrize("taste", TASTES)
def test_a_new_fan_gets_the_rest_of_their_taste(name, taste):
    items = listed(fitted(name), profiles(fan_of(taste)))
    assert len(items) == 10
    assert set(items) <= {f"{taste}{n}" for n in range(6, 20)}


# SGD learns from differences between observed values, and a log of likes alone has none.
@pytest.mark.parametrize("name", sorted(set(classic.MODELS) - {"sgd"}))
def test_positive_events_alone_are_enough(name):
    items = listed(fitted(name, dislikes=0), profiles(fan_of("action", "click")))
    assert [item.rstrip("0123456789") for item in items] == ["action"] * 10


@every_model
def test_dislikes_keep_their_kind_out(name):
    items = listed(fitted(name), profiles(fan_of("horror", "dislike") + fan_of("romance")))
    assert items and not any(item.startswith("horror") for item in items)


@every_model
def test_unknown_users_get_nothing_and_unknown_items_change_nothing(name):
    model = fitted(name)
    assert listed(model, Profiles.empty(1)) == []
    assert listed(model, profiles([("never seen", "like")]), Interests(tags=("no such tag",))) == []
    assert listed(model, profiles([*fan_of("action"), ("never seen", "like")])) == listed(
        model, profiles(fan_of("action"))
    )


@every_model
@pytest.mark.parametrize("size", [0, 1, 2])
def test_next_to_no_data_gives_finite_scores(name, size):
    history = profiles(*[fan_of("romance")[:size]] * size)
    model = classic.fit(name, history, CATALOGUE[:size], SETTINGS)
    keys, scores = model.scores(profiles(fan_of("romance")[:1]), Interests(tags=("romance",)))
    assert len(keys) == len(scores) <= size
    assert np.isfinite(scores).all()


@pytest.mark.parametrize("name", classic.CONTENT_MODELS)
def test_stated_interests_reach_items_with_no_events(name):
    model = classic.fit(name, Profiles.empty(0), CATALOGUE, SETTINGS)
    items = listed(model, Profiles.empty(1), Interests(tags=("Horror",)))
    assert [item.rstrip("0123456789") for item in items] == ["horror"] * 10


def test_the_dot_product_of_stated_features():
    love, war = {"romance": 0.9, "action": 0.1}, {"romance": 0.1, "action": 0.9}
    catalogue = [Item("love", title="A love story", features=love), Item("war", features=war)]
    model = classic.fit("content-dot", Profiles.empty(0), catalogue, SETTINGS)
    keys, scores = model.top(Profiles.empty(1), 2, Interests(features=love))
    assert keys.tolist() == [item_key("love"), item_key("war")]
    assert scores == pytest.approx([0.82, 0.18])


@pytest.mark.parametrize("name", ["user-knn", "user-knn-pearson"])
def test_similar_users_share_the_taste(name):
    users, similarities = classic.similar_users(fitted(name), audience(4)[1], 10)
    assert (users[0], similarities[0]) == (1, pytest.approx(1))
    assert (users % 3).tolist() == [1] * 10
    assert (np.diff(similarities) <= 0).all()
    assert len(classic.similar_users(fitted(name), Profiles.empty(1), 10)[0]) == 0


def test_item_neighbours_need_no_square_matrix():
    history = profiles(
        *([(str(n), "like") for n in range(start, start + 20)] for start in range(0, 100_000, 10))
    )
    tracemalloc.start()
    keys, _ = classic.fit("item-knn", history, [], SETTINGS).top(history[500], 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(keys.tolist()) == {item_key(str(n)) for n in [*range(4990, 5000), *range(5020, 5030)]}
    assert peak < 200e6


def test_an_unknown_name_lists_the_known():
    with pytest.raises(StreamRecError, match="item-knn"):
        classic.fit("oracle", Profiles.empty(0), [], SETTINGS)


def test_the_names_can_be_had_without_numpy():
    check = "import sys, stream_rec.engine.classic; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
