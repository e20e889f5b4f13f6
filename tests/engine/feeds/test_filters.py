"""Random conditions against a plain reading of them, on each path of the engine, through edits."""

import random

import numpy as np
import pytest

from stream_rec.conditions.parser import parse
from stream_rec.engine.feeds.feed import Feed
from stream_rec.engine.query import Query, Subject
from stream_rec.engine.ranking.filters import keys_of
from stream_rec.schema.items import Interests, Item, parse_item
from stream_rec.settings.feeds import FeedSettings
from stream_rec.settings.ranking import RankingSettings
from stream_rec.signals.records import Profiles
from tests.support.conditions import DAY, Case, random_condition, random_item, random_user
from tests.support.world import NOW, World, taste_events

USERS = ["a0", "a1", "b0", "stranger"]
IDS = [f"{group}{n}" for group in "ab" for n in range(150)]


def feed_of(ranking=None, **fields):
    return Feed.of("feed", FeedSettings(**fields), RankingSettings(**ranking or {}))


@pytest.mark.parametrize("seed", range(4))
def test_every_path_lists_what_passes_and_nothing_else(seed):
    rng, world, posted = random.Random(seed), World().send(taste_events(items=150, each=20)), {}
    world.send([(user, item, "watch", {"watch_ratio": 0.3}) for user in USERS[:3] for item in IDS[::29]])
    engine, profiles = world.engine, world.profiles(*USERS)
    consumed = [set(map(engine.name_of, profiles[row].records["item"])) for row in range(len(USERS))]

    def edit(item_ids):
        posted.update({item_id: random_item(rng, item_id, USERS, NOW) for item_id in item_ids})
        engine.update_catalogue([parse_item(posted[item_id]).applied_to(None) for item_id in item_ids])

    edit(IDS[10:])  # the first ten have events and no entry
    conditions = [random_condition(rng) for _ in range(12)]
    for turn in range(36):  # each condition comes again, after edits and at another time
        edit(rng.sample(IDS[10:], rng.choice([0, 3, 280])) + [f"new{turn}"] * (turn % 3 == 0))
        (common, read_common), (own, read_own) = conditions[turn % 12], rng.choice(conditions)
        common, read_common = (common, read_common) if turn % 2 else ("", lambda case: True)
        now, parameters, seed_id = NOW + turn // 12 * DAY, {"most": rng.choice([1, 5])}, rng.choice(IDS[10:])
        users = [random_user(rng) for _ in USERS]
        subjects = [
            Subject(user, attributes, seeds=[seed_id]) for user, attributes in zip(USERS, users, strict=True)
        ]
        passing = [
            {
                item_id
                for item_id, item in posted.items()
                for case in [Case(item, attributes | {"id": user}, posted[seed_id], parameters, now)]
                if read_common(case) and read_own(case)
            }
            for user, attributes in zip(USERS, users, strict=True)
        ]
        rules = {"pin": [{"item_id": rng.choice(IDS)}], "quota": [{"when": "original", "share": 0.3}]}
        rules |= {"boost": [{"when": "price > 2", "factor": rng.choice([0.5, 1.5, 9])}]}
        ranking, k = {"filter": common, "exploration": 0.5}, rng.choice([5, 50, 1000])
        for source in (
            "personal",
            "trending",
            "similar",
            "because",
            "together",
            "newest",
            "continue",
            "again",
        ):
            feed = feed_of(ranking, source=source, filter=own, **rules if turn % 4 == 0 else {})
            lists = engine.lists(feed, profiles, subjects, Query(k, parameters=parameters), now)
            for listing, allowed, had in zip(lists, passing, consumed, strict=True):
                assert len(set(listing.items)) == len(listing.items), (source, own)
                if source in ("continue", "again"):
                    assert set(listing.items) <= allowed, (source, common, own)
                    continue
                eligible = (
                    allowed - had - ({seed_id} if source in ("similar", "because", "together") else set())
                )
                assert set(listing.items) <= eligible, (source, common, own)
                assert len(listing.items) == min(k, len(eligible)), (source, common, own)

        feed, query = feed_of(ranking), Query(1000, filter=parse(own), parameters=parameters)
        reranked = engine.rerank_as(feed, profiles[0], subjects[0], query, now, [*IDS, "unheard of"])
        assert set(reranked.items) == passing[0] & set(IDS)
        scored = keys_of(sorted(set(IDS[::2]) - consumed[0])), np.ones(len(IDS))
        classic = engine.from_scores(scored, "svd", profiles[0], feed.ranking, query, now, subjects[0])
        assert set(classic.items) == passing[0] - consumed[0]


def test_an_item_with_no_entry_passes_no_filter():
    world = World().send(taste_events())
    world.describe("a1")
    for ranking in ({"filter": "NOT 'x' IN tags"}, {"filter": "true"}, {"catalogue_only": True}):
        assert world.top("stranger", **ranking) == ["a1"]


def test_an_item_is_in_no_list_before_it_is_published():
    world = World()
    world.describe("soon", published_at=NOW + 60)
    world.describe("out", published_at=NOW - 60)
    feed, nobody = feed_of(source="newest", pin=[{"item_id": "soon", "place": 2}]), Profiles.empty(1)
    [before] = world.engine.lists(feed, nobody, [Subject()], Query(to_cache=True), NOW)
    assert (before.items, before.expires) == (["out"], NOW + 60)
    assert world.engine.rerank(nobody, ["soon", "out"], feed.ranking, NOW).items == ["out"]
    assert world.engine.trending(Query(), NOW + 60).items in (["out", "soon"], ["soon", "out"])


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("published_at > now - 100", 40), ("(now - published_at) / 60 < 2", 60), ("user.paid_until >= now", 7)],
)
def test_a_cached_list_expires_when_time_turns_its_filter(text, seconds):
    world = World()
    world.describe("film", published_at=NOW - 60)
    subjects, query = [Subject("u", {"paid_until": NOW + 7})], Query(to_cache=True)
    now, lists = NOW, []
    while not lists or lists[-1].items:
        lists += world.engine.lists(feed_of(filter=text), Profiles.empty(1), subjects, query, now)
        now, last = lists[-1].expires, now
    assert len(lists) <= 4
    assert seconds <= last - NOW <= seconds + 1


def test_a_list_stays_personal_under_a_filter_that_passes_a_thousandth():
    """Of the 240 items that pass, 12 suit each user, and none has an event by which it could be proposed."""
    world, tags = World(), [f"genre{n}" for n in range(20)]
    items = (
        Item(str(n), tags=(tags[n // 1000 % 20],), attributes={"local": True} if n % 1000 == 999 else {})
        for n in range(240_000)
    )
    world.engine.update_catalogue(items)
    world.send([(f"u{genre}", str(genre * 1000 + n)) for genre in (3, 17) for n in range(5)])
    subjects = [Subject(), Subject(), Subject(interests=Interests(tags=("genre11",)))]
    lists = world.engine.lists(
        feed_of(filter="local"), world.profiles("u3", "u17", "new"), subjects, Query(), NOW
    )
    assert [{int(item) // 1000 % 20 for item in listing.items} for listing in lists] == [{3}, {17}, {11}]

    # One genre has more items than a process lists for a filter, and only the last few may be shown.
    ids = [str(n) for n in range(240_000) if n // 1000 % 20 == 7]
    world.engine.update_catalogue(Item(n, tags=("genre7",), hidden=True) for n in ids[:-30])
    for source in ("personal", "newest"):
        feed = feed_of(source=source, filter="'genre7' IN tags AND NOT local")
        [listing] = world.engine.lists(feed, world.profiles("u3"), subjects[:1], Query(50), NOW)
        assert set(listing.items) == set(ids[-30:-1])


def test_filters_hold_while_the_table_grows_and_drops_items():
    world, rng, posted = World(limits={"max_items": 200}), random.Random(0), {}
    text = "price < 5 AND 'horror' IN tags AND origin IN countries"
    for turn in range(12):
        for item_id in [f"i{turn}-{n}" for n in range(40)] + rng.sample(list(posted), min(len(posted), 20)):
            posted[item_id] = parse_item(random_item(rng, item_id, USERS, NOW)).applied_to(None)
            world.engine.update_catalogue([posted[item_id]])
        held = [posted[name] for name in world.top("stranger", 1000)]
        expected = {
            item.item_id
            for item in held
            if item.attributes.get("price", 5) < 5
            and "horror" in map(str.lower, item.tags)
            and item.attributes.get("origin") in item.attributes.get("countries", ())
        }
        assert set(world.top("stranger", 1000, filter=text)) == expected
    assert len(held) <= 200 < len(posted) and expected
