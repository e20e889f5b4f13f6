import numpy as np

from stream_rec.engine.feeds.feed import Feeds
from stream_rec.engine.query import Query, Subject
from stream_rec.ids import item_key
from tests.engine.feeds.shop import DAY, Shop, reasons_of
from tests.support.world import START

TODAY = 200
NOW = START + TODAY * DAY


def regular(shop, user, item, every, last):
    for day in range((TODAY - last) % every, TODAY - last + 1, every):
        shop.order(user, item, day)
    return shop


def ana(shop=None):
    """She has bought milk most often and last, but it is her beans that are due."""
    return regular(regular(shop or Shop(), "ana", "milk", 7, 1), "ana", "beans", 30, 30)


def test_what_is_due_comes_first_with_no_fit():
    listing = ana(Shop(again={"source": "again", "goal_events": ["purchase"]})).ask("again", "ana", now=NOW)
    assert reasons_of(listing) == {
        "beans": "you bought it 6 times, about 30 days apart, last 30 days ago",
        "milk": "you bought it 29 times, about 7 days apart, last 1 day ago",
    }
    assert listing.items == ["beans", "milk"]


def test_the_list_follows_the_clock_and_each_purchase():
    shop = ana().fit()
    assert shop.ask("again", "ana", now=NOW).items == ["beans", "milk"]
    shop.order("ana", "beans", TODAY)
    assert shop.ask("again", "ana", now=NOW + 60).items == ["milk", "beans"]
    shop.order("ana", "milk", TODAY + 27)
    assert shop.ask("again", "ana", now=NOW + 29 * DAY).items == ["beans", "milk"]


def test_an_old_log_goes_by_its_own_time():
    reasons = reasons_of(ana().fit().ask("again", "ana", now=NOW + 1000 * DAY))
    assert reasons["beans"].endswith("last 29 days ago")
    assert reasons["milk"].endswith("last just now")


def test_only_purchases_are_listed_and_never_a_disliked_one():
    shop = (
        ana().order("ana", "tent", 150, "view").order("ana", "soap", 160).order("ana", "soap", 161, "dislike")
    )
    for _ in range(2):
        assert sorted(shop.ask("again", "ana").items) == ["beans", "milk"]
        assert shop.ask("again", "nobody").items == []
        shop.fit()


def test_without_purchases_any_event_counts_until_it_is_undone():
    shop = Shop().order("bo", "song", event="like").order("bo", "story", event="click").fit()
    assert sorted(shop.ask("again", "bo").items) == ["song", "story"]
    assert shop.order("bo", "song", event="unlike").ask("again", "bo").items == ["story"]


def test_a_first_purchase_is_due_when_it_is_for_others():
    random, shop = np.random.default_rng(0), Shop()
    for user in range(15):
        for item, every in (("weekly", 7), ("monthly", 30)):
            regular(shop, f"u{user}", item, every, int(random.integers(1, every)))
        shop.order(f"u{user}", "sofa", random.integers(100))
    shop.fit()
    shop.order("bo", "monthly sofa", TODAY - 30).order("bo", "weekly", TODAY - 1)
    assert shop.ask("again", "bo", now=NOW).items[0] == "monthly"
    shop.order("cy", "monthly weekly sofa", TODAY - 7)
    assert shop.ask("again", "cy", now=NOW).items[0] == "weekly"


def test_the_weights_are_learned_where_the_latest_item_is_what_users_return_to():
    random, shop = np.random.default_rng(0), Shop()
    for user in range(40):
        for story in range(6):
            day = 30 * story + random.random()
            shop.order(f"u{user}", f"s{story}", day, "watch")
            shop.order(f"u{user}", f"s{story}", day + 0.1, "watch")
    for day, item in ((170, "habit"), (180, "habit"), (190, "habit"), (199.95, "news")):
        shop.order("bo", item, day, "watch")
    assert shop.ask("again", "bo", now=NOW).items == ["habit", "news"]
    assert shop.fit().ask("again", "bo", now=NOW).items == ["news", "habit"]


def test_the_model_has_nothing_on_an_item_of_one_user():
    shop = ana().order("bo", "milk", 100).fit()
    keys, facts = shop.engine.model.tables["again"][:2]
    assert keys.tolist() == [item_key("milk")]
    assert facts[0, 0] == facts[-1, 0]  # the usual interval of all items, and not ana's


def test_a_list_does_not_depend_on_its_batch():
    shop = regular(ana(), "bo", "soap", 20, 3).order("bo", "milk beans", 9).fit()
    feed, users = Feeds(shop.settings).get("again"), ["ana", "nobody", "bo"] * 10

    def lists(part):
        return shop.engine.lists(feed, shop.profiles(*part), [Subject()] * len(part), Query(), NOW)

    assert lists(users) == [lists([user])[0] for user in users]
