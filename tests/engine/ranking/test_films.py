"""New items, similar items and reasons on MovieLens 100K, where anyone can judge them."""

import pytest

from stream_rec.engine.feeds.feed import Feed
from stream_rec.engine.query import Query, Subject
from stream_rec.engine.training.fit import learn
from stream_rec.engine.training.replay import Replay
from stream_rec.evaluation.history import History
from stream_rec.signals.records import Profiles
from stream_rec.sources.files import read_events, read_items
from tests.support.world import NOW, World

WATCHED = ("watch", {"watch_ratio": 1.0})


@pytest.fixture(scope="module")
def world(real_log):
    folder, world = real_log("ml-100k"), World()
    history = History.of(read_events(folder / "events.csv.gz", world.settings).batch, world.settings)
    catalogue = read_items(folder / "items.csv.gz").catalogue()
    world.catalogue = {item.item_id: item for item in catalogue}
    world.engine.update_catalogue(catalogue)
    Replay(history.profiles, world.engine, history.names).advance(len(history))
    world.engine.use(learn(history.profiles, catalogue, world.settings, None))
    world.time = int(world.engine.clock)
    return world


def film(world, title):
    return next(item.item_id for item in world.catalogue.values() if item.title.startswith(title))


def test_a_new_cartoon_is_in_the_top_twenty_of_a_fan_of_cartoons_and_not_the_top_fifty_of_a_horror_fan(world):
    for user, titles in (
        ("child", ("Lion King", "Aladdin (", "Beauty and the Beast")),
        ("ghoul", ("Scream (", "Nightmare on Elm Street", "Shining")),
    ):
        world.send([(user, film(world, title), *WATCHED) for title in titles])
    world.describe(
        "otter",
        title="The Singing Otter (1998)",
        description="A young otter sings her way down the river with her animal friends.",
        tags=("Animation", "Children's", "Musical"),
    )
    assert "otter" in world.top("child", 20)
    assert "otter" not in world.top("ghoul", 50)


def test_films_like_toy_story_are_mostly_for_families_and_the_model_can_be_chosen(world):
    def like_toy_story(model):
        feed, seed = Feed("similar", "similar", world.ranking(model=model)), film(world, "Toy Story")
        [listing] = world.engine.lists(feed, Profiles.empty(1), [Subject(seeds=[seed])], Query(), NOW)
        return sum(
            bool({"Children's", "Animation"} & set(world.catalogue[item].tags)) for item in listing.items
        )

    assert like_toy_story("cooccurrence") < 6 <= like_toy_story("hybrid") <= like_toy_story("content")


def test_without_the_film_that_a_reason_names_the_item_falls_furthest(world):
    titles = ("Lion King", "Scream (", "Sense and Sensibility", "Die Hard (")
    own = {world.catalogue[film(world, title)].title: film(world, title) for title in titles}
    world.send([("varied", item, *WATCHED) for item in own.values()])
    listing, profile = world.listing("varied", Query(40, explain=True)), world.profiles("varied")
    places = {}
    for at, title in enumerate(own):
        rest = profile.only(profile.records["item"] != profile.records["item"][at])
        places[title] = world.engine.recommend(rest, Query(1000), world.ranking(exploration=0), NOW).items
    verdicts = [
        (title, max(own, key=lambda other: [*places[other], item].index(item)))
        for item, explanation in zip(listing.items, listing.explanations, strict=True)
        for title in own
        if f"because you watched {title}" in explanation.reasons
    ]
    assert len({title for title, _ in verdicts}) > 1
    assert sum(title == worst for title, worst in verdicts) >= 0.8 * len(verdicts)


def test_a_dozen_skips_of_action_films_at_least_halve_them(world):
    def action(user):
        return [item for item in world.top(user, 20) if "Action" in world.catalogue[item].tags]

    popular = world.top("nobody", 200, model="popularity")
    skipped = [item for item in popular if "Action" in world.catalogue[item].tags][5:17]
    for user in ("viewer", "skipper"):
        world.send([(user, film(world, title), *WATCHED) for title in ("Star Wars", "Fargo", "Toy Story")])
    world.send([(user, item, "skip") for user in ("skipper", "only skips") for item in skipped])
    assert len(action("viewer")) >= max(2 * len(action("skipper")), 5)
    assert len(action("only skips")) <= 2
    assert world.top("only skips")[0] not in action("only skips")
