import random
import time
from contextlib import nullcontext

import pytest

from stream_rec.engine.query import Query
from stream_rec.errors import BadRequest
from stream_rec.live.all_lists import AllLists
from stream_rec.live.audience import Audience
from stream_rec.live.follower import Follower
from stream_rec.live.users.changes import Users
from stream_rec.schema.changes import Erase, Merge, SetAttributes
from tests.support.conditions import Case, random_condition, random_item, random_user
from tests.support.inline import Inline, event, taste_groups

LATE = 13_000  # after all of `taste_groups`


class System(Inline):
    def __init__(self, settings):
        super().__init__(settings)
        self.events, self.users = taste_groups(), Users(settings, self.store)
        self.send(self.events)
        self.follower = Follower(settings, self.store)

    def audience(self, item_id, k=1000, *feed, **parameters):
        self.follower.sync()
        held = lambda: nullcontext(self.follower.engine)  # noqa: E731
        return Audience(self.settings, self.store, held, item_id, *feed, parameters=parameters).best(k)

    def takers(self, item_id):
        return {one["user_id"] for one in self.events if one["item_id"] == item_id}

    def describe(self, user, **attributes):
        self.users.apply(SetAttributes(user, time.time(), attributes))


def test_those_with_the_items_taste_come_first_also_for_an_item_that_is_not_out_yet(settings):
    system = System(settings)
    system.send_items([{"item_id": f"{group}{n}", "tags": [group]} for group in "ab" for n in range(40)])
    system.send_items([{"item_id": "soon", "tags": ["b"], "published_at": time.time() + 3600}])
    everyone = system.audience("a1")
    assert everyone.keys() == {one["user_id"] for one in system.events} - system.takers("a1")
    assert list(everyone.values()) == sorted(everyone.values(), reverse=True)
    assert [user[0] for user in everyone] == sorted(user[0] for user in everyone)
    assert system.audience("a1", 5) == dict(list(everyone.items())[:5])
    assert {user[0] for user in system.audience("soon", 40)} == {"b"}
    system.send_items([{"item_id": "a1", "hidden": True}, {"item_id": "a2", "deleted": True}])
    assert system.audience("a1") == system.audience("a2") == {}
    with pytest.raises(BadRequest, match="neither events"):
        system.audience("never heard of")


def test_who_is_left_out(settings, monkeypatch):
    system = System(settings)
    people = ["plain", "shown", "skipped", "undone", "bot", "guest", "erased", "erased meanwhile"]
    system.send(
        [event(user, "a2", at=LATE) for user in people]
        + [event("shown", "a1", "impression", LATE + 1), event("skipped", "a1", "skip", LATE + 1)]
        + [event("undone", "a1", "like", LATE + 1), event("undone", "a1", "unlike", LATE + 2)]
        + [event("bot", f"spam{n}", at=LATE + 100 + n / 20) for n in range(700)]
        + [event("critic", "a2", "dislike", LATE)]
    )
    system.users.apply(Merge("member", time.time(), "guest"))
    system.users.apply(Erase("erased", time.time()))
    scored = Audience._scored

    def scored_and_then_erased(audience, k):
        found = scored(audience, k)
        system.users.apply(Erase("erased meanwhile", time.time()))
        return found

    monkeypatch.setattr(Audience, "_scored", scored_and_then_erased)
    named = {user for user in system.audience("a1") if not user[1].isdigit()}
    assert named == {"plain", "shown", "undone", "member"}


def test_every_filter_holds_as_each_users_variant_has_it(make_settings):
    variants = {"one": {}, "two": {"feeds": {"mail": {"filter": "price < :most"}}}}
    settings = make_settings(
        privacy={"pseudonym_key": "pepper"},
        ranking={"filter": "NOT (user.kids AND 'Horror' IN tags) AND creator != user.id"},
        feeds={"mail": {"filter": "user.country IN countries"}, "like": {"source": "similar"}},
        experiment={"variants": variants},
    )
    system, stored = System(settings), settings.stored_id
    users = sorted({one["user_id"] for one in system.events} - system.takers("a1"))
    facts = {"creator": users[0], "countries": ["DE"], "price": 5}
    system.send_items([{"item_id": "a1", "tags": ["horror"], "attributes": facts}])
    for number, user in enumerate(users[:30]):
        system.describe(user, kids=number % 3 == 1, country="DE" if number % 2 else "FR")
    allowed = set(users[1:]) - set(users[1:30:3])
    assert system.audience("a1").keys() == set(map(stored, allowed))
    second = {user for user in allowed if settings.experiment.variant_of(stored(user)) == "two"}
    first = (allowed - second) & set(users[1:30:2])
    assert first and second
    assert system.audience("a1", 1000, "mail", most=5).keys() == set(map(stored, first))
    assert system.audience("a1", 1000, "mail", most=6).keys() == set(map(stored, first | second))
    assert system.audience("a2") == {}  # it has no catalogue entry
    for feed, cause in (("like", "no audiences"), ("mial", "Did you mean `mail`")):
        with pytest.raises(BadRequest, match=cause):
            system.audience("a1", 10, feed)


def test_a_filter_that_few_pass_gives_their_usual_scores_without_reading_every_profile(
    make_settings, monkeypatch
):
    system = System(make_settings(feeds={"mail": {"filter": "user.member = 1"}}))
    system.send_items([{"item_id": "a1", "title": "A"}])
    everyone = system.audience("a1")
    users = sorted(everyone)
    for number, user in enumerate([*users[:12], "no-events"]):
        system.describe(user, member=[1, True, 2][number % 3])
    monkeypatch.delattr(type(system.store.shards), "scan")
    assert system.audience("a1", 1000, "mail") == {user: everyone[user] for user in users[:12:3]}


def test_repeat_lets_those_back_in_whose_wait_is_over(make_settings):
    system = System(make_settings(ranking={"repeat": {"click": 6000}}))
    system.send([event("critic", "a2"), event("critic", "a1"), event("critic", "a1", "dislike", 1)])
    audience, clock = system.audience("a1"), system.follower.engine.clock
    due = {e["user_id"] for e in system.events if e["item_id"] == "a1" and e["timestamp"] <= clock - 6000}
    assert set() < due < system.takers("a1")
    assert audience.keys() & (system.takers("a1") | {"critic"}) == due


def test_random_filters_decide_exactly_who_is_in_an_audience_and_what_is_in_the_export(make_settings):
    rng, now, parameters = random.Random(2), time.time(), {"most": 5}
    conditions = {f"f{number}": random_condition(rng) for number in range(12)}
    feeds = {name: {"filter": text} for name, (text, _) in conditions.items()}
    system = System(make_settings(feeds=feeds, ranking={"filter": "NOT (user.kids AND original)"}))
    users = {user: random_user(rng) for user in sorted({one["user_id"] for one in system.events})}
    items = [random_item(rng, f"{group}{n}", list(users), now) for group in "ab" for n in range(38)]
    system.send_items(items)
    for user, attributes in users.items():
        system.describe(user, **attributes)
    had, sizes = {(one["user_id"], one["item_id"]) for one in system.events}, set()
    for name, (text, read) in conditions.items():
        expected = {
            (user, item["item_id"])
            for user, facts in users.items()
            for item in items
            if read(Case(item, facts | {"id": user}, {}, parameters, now))
            and not (facts.get("kids") and item["attributes"].get("original"))
        } - had
        query = Query(100, parameters=parameters)
        pages = AllLists(system.settings, system.store, system.follower, name, query).pages(0, 1)
        lists = [pair for page in pages for pair in zip(page.owners, page.listings, strict=True)]
        assert {(user, item) for user, listing in lists for item in listing.items} == expected, text
        for item_id in ("a1", "a2", "b3", "b4"):
            audience = system.audience(item_id, 1000, name, **parameters)
            assert audience.keys() == {user for user, item in expected if item == item_id}, text
        sizes.add(len(expected))
    assert len(sizes) > 6
