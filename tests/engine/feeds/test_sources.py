"""The sources `because`, `newest` and `continue`."""

from stream_rec.engine.feeds.feed import Feed
from stream_rec.engine.query import Query, Subject
from stream_rec.settings.feeds import FeedSettings
from tests.support.world import NOW, START, World, share_of, taste_events


def listing(world, source, user="me", query=None, attributes=None, **ranking):
    feed = Feed.of("feed", FeedSettings(source=source), world.ranking(**ranking))
    subjects = [Subject(user, attributes or {})]
    return world.engine.lists(feed, world.profiles(user), subjects, query or Query(), NOW)[0]


def watch(item, ratio):
    return "me", item, "watch", {"watch_ratio": ratio}


def test_because_goes_by_the_latest_item_that_was_clearly_liked_and_may_be_named():
    world = (
        World()
        .send(taste_events())
        .send([watch("a1", 1), watch("b1", 1), watch("a2", 0.02), ("me", "b2", "skip")])
    )
    found = listing(world, "because")
    assert (found.seed, share_of("b", found.items), len(found.items)) == ("b1", 1, 10)
    assert {"b1", "b2"}.isdisjoint(listing(world, "because", query=Query(60)).items)
    assert listing(world, "because", query=Query(exclude=["b1"])).seed == "a1"

    world.describe("a1")
    world.describe("b1", tags=("Horror",))
    rule = "NOT (user.kids AND 'Horror' IN tags)"
    assert listing(world, "because", attributes={"kids": True}, filter=rule).seed == "a1"
    stranger = listing(world, "because", "stranger")
    assert (stranger.seed, stranger.personal, len(stranger.items)) == (None, False, 10)


def test_newest_goes_by_publication_or_else_by_first_sight_and_follows_edits():
    world = World().send([("x", "seen first"), ("y", "seen first"), ("x", "seen later"), ("me", "mine")])
    world.describe("seen first", first_seen=START + 9000)
    world.describe("catalogued", first_seen=START + 1000)
    world.describe("published", published_at=START + 2000, first_seen=START)
    world.describe("classic", published_at=-1e9, first_seen=START + 5000)
    assert listing(world, "newest").items == [
        "published",
        "catalogued",
        "seen later",
        "seen first",
        "classic",
    ]
    for n in range(400):
        world.describe(f"old{n}", published_at=START - n)
    assert listing(world, "newest", query=Query(1)).items == ["published"]
    world.describe("old399", published_at=START + 3000)
    world.describe("published", published_at=1)
    assert listing(world, "newest", query=Query(2)).items == ["old399", "catalogued"]


def test_continue_has_what_was_begun_and_not_finished_the_latest_first():
    world = World().send(
        [
            watch("begun", 0.25),
            *(watch("reported", ratio) for ratio in (0.1, 0.5, 0.3)),
            *(watch("finished", ratio) for ratio in (0.5, 0.95)),
            *[watch("skipped", 0.4), ("me", "skipped", "skip")],
            *[("me", "disliked", "dislike"), watch("disliked", 0.4)],
            *[("me", "clicked"), watch("again", 1), watch("hidden", 0.5)],
        ]
    )
    world.time += 30 * 86400
    world.send([watch("again", 0.75)]).describe("hidden", hidden=True)
    found = listing(world, "continue", query=Query(explain=True))
    assert (found.items, found.progress) == (["again", "reported", "begun"], [0.75, 0.5, 0.25])
    assert found.explanations[0].reasons == ["you have watched 75%"]
    assert listing(world, "continue", "stranger").items == []
