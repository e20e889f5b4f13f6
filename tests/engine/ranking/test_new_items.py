"""An item with an entry and few or no users: whom it reaches, and how soon."""

import copy

import numpy as np
import pytest

from stream_rec.engine.query import Query
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.ranking.rules import SAFE_PLACES
from stream_rec.engine.state.content import NEW_SECONDS
from stream_rec.schema.items import Item
from tests.support.world import NOW, World

GENRES = ("jazz", "metal", "folk", "opera")
EACH = 80  # items in a genre: more than a list holds, so sharing a genre is not enough to be in it


def walks():
    """Users keep to one genre and prefer its first items. Every other jazz fan goes on to a cocktail."""
    random, chances = np.random.default_rng(0), 1 / np.arange(10, 10 + EACH)
    for user in range(600):
        genre = GENRES[user % len(GENRES)]
        for n in random.choice(EACH, 14, replace=False, p=chances / chances.sum()):
            yield f"{genre}-fan{user}", f"{genre}{n}"
        if user % 8 == 0:
            yield f"{genre}-fan{user}", f"cocktail{random.integers(12)}"
        elif user % 8 == 1:
            yield f"{genre}-fan{user}", f"beer{random.integers(12)}"


@pytest.fixture(scope="module")
def trained():
    world = World().send(list(walks()))
    for kind, count in (*((genre, EACH) for genre in GENRES), ("cocktail", 12), ("beer", 12)):
        for n in range(count):
            world.describe(f"{kind}{n}", tags=(kind,))
    return world.train_a_blend()


@pytest.fixture
def world(trained):
    """The same counts and the model as it is stored, in an engine that the test may change."""
    world = World()
    world.packed, world.time = copy.copy(trained.packed), trained.time
    world.engine.load_counts(trained.engine.dump_counts())
    world.engine.update_catalogue(trained.catalogue.values())
    world.engine.use(Model.from_arrays(trained.engine.model.to_arrays()))
    return world


def places(world, item, genre, k=50, **ranking):
    """The item's place in the lists of 40 of the genre's fans, from 0, and k where it is not listed."""
    fans = [user for user in world.packed if user.startswith(f"{genre}-fan")][:40]
    lists = world.engine.rank(world.profiles(*fans), k, world.ranking(**ranking), NOW)
    return np.array([[*listing.items, item].index(item) for listing in lists])


BARELY = 1e-9  # exploration that leaves new items on, and gives no place by chance


def test_a_new_item_reaches_the_users_it_suits_at_once_and_no_others(world):
    world.describe("debut", title="Debut", description="A first record, long awaited.", tags=("jazz",))
    suited = places(world, "debut", "jazz", exploration=BARELY)
    assert suited.min() >= SAFE_PLACES
    assert suited[1::2].max() < 20
    assert suited[::2].max() < 50  # these have just had a cocktail, and new cocktails come first
    assert places(world, "debut", "metal", exploration=BARELY).min() == 50
    assert np.median(places(world, "debut", "jazz", exploration=0)) == 50

    listing = world.listing("jazz-fan4", Query(50, explain=True), exploration=BARELY)
    assert listing.explanations[listing.items.index("debut")].reasons[0] == "new, and getting a hearing"


@pytest.mark.parametrize(("event", "change"), [("like", -1), ("skip", 1)])
def test_it_rises_as_users_take_to_it_and_sinks_as_they_pass_it_over(world, event, change):
    world.describe("debut", tags=("jazz",))
    mean_places = []
    for users in (range(1), range(1, 2), range(2, 8)):
        world.send([(f"jazz-fan{400 + 4 * n}", "debut", event) for n in users])
        mean_places.append(places(world, "debut", "jazz", exploration=BARELY).mean())
    first, second = change * np.diff(mean_places)
    assert first > 1
    assert second >= 0  # it may be as far as it can go


def test_many_new_items_take_few_places_and_the_latest_arrival_has_its_turn(world):
    world.engine.update_catalogue(Item(f"new{n}", tags=("jazz",)) for n in range(200))
    items = world.top("jazz-fan4", 50, exploration=BARELY)
    assert 2 <= sum(item.startswith("new") for item in items) <= 5
    world.describe("latest", tags=("jazz",))
    assert places(world, "latest", "jazz", exploration=BARELY).max() < 30


def test_an_item_that_nobody_took_in_two_weeks_has_had_its_hearing(world):
    world.describe("stale", tags=("jazz",), first_seen=world.engine.clock - NEW_SECONDS - 1)
    assert np.median(places(world, "stale", "jazz", exploration=BARELY)) == 50


@pytest.mark.parametrize(("user", "expected"), [("jazz-fan4", "cocktail"), ("metal-fan5", "beer")])
def test_new_items_that_match_nothing_are_ordered_by_what_follows_the_users_items(world, user, expected):
    for kind in ("cocktail", "beer"):
        world.describe(f"new {kind}", tags=(kind,))
    for refit in range(2):
        for given in (["new beer", "new cocktail"], ["new cocktail", "new beer"]):
            listing = world.engine.rerank(world.profiles(user), given, world.ranking(), NOW)
            assert listing.items[0] == f"new {expected}"
        if not refit:
            assert not world.catalogue.keys() & {"jazz0"}  # a quick refit is not given the catalogue
            world.train(blend=False)


def test_the_same_is_learned_from_embeddings_alone(trained):
    random, world = np.random.default_rng(0), World()
    centres = dict(zip((*GENRES, "cocktail", "beer"), 2 * np.eye(6, 24), strict=True))
    world.packed = trained.packed
    world.engine.load_counts(trained.engine.dump_counts())
    for item in [*trained.catalogue.values(), Item("c", tags=("cocktail",)), Item("b", tags=("beer",))]:
        world.describe(
            item.item_id, embedding=tuple(centres[item.tags[0]] + 0.1 * random.standard_normal(24))
        )
    world.train(blend=False)
    for user, expected in (("jazz-fan4", "c"), ("metal-fan5", "b")):
        assert (
            world.engine.rerank(world.profiles(user), ["b", "c"], world.ranking(), NOW).items[0] == expected
        )
