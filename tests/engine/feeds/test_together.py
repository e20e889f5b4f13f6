from collections import defaultdict

import numpy as np
import pytest

from stream_rec.engine.feeds.feed import Feeds
from stream_rec.engine.feeds.orders import companions
from stream_rec.engine.feeds.orders.takings import Takings, kinds_named
from stream_rec.engine.query import Query, Subject
from stream_rec.ids import item_key
from stream_rec.signals.records import Profiles
from tests.engine.feeds.shop import Shop, reasons_of
from tests.support.world import World


def camping(**feeds):
    """Tents are looked at together, and bought with pegs. Everybody buys milk, but on another day."""
    shop = Shop(**feeds)
    for user in range(12):
        shop.order(f"u{user}", "milk")
        shop.order(f"u{user}", "other-tent tent", event="view").send([(f"u{user}", "tent", "purchase")])
        shop.send([(f"u{user}", "pegs", "purchase")]).order(f"v{user}", "stove gas").order(f"v{user}", "milk")
    return shop


def test_what_is_bought_in_the_same_order_beats_what_is_viewed_or_bought_another_day():
    listing = camping().fit().ask("together", seeds="tent")
    assert (listing.items[0], listing.personal) == ("pegs", True)
    assert listing.scores[1] < 0.6
    assert reasons_of(listing)["pegs"] == "often bought with tent"
    assert reasons_of(listing)["other-tent"] == "goes with tent"
    assert sorted(listing.items) == ["gas", "milk", "other-tent", "pegs", "stove"]


def test_goal_events_say_what_takes_an_item():
    shop = camping(viewed={"source": "together", "goal_events": ["view"]}).fit()
    assert not any(ranking.goal_events for ranking in shop.settings.rankings(blended=True))
    assert next(iter(reasons_of(shop.ask("viewed", seeds="tent")).items())) == (
        "other-tent",
        "often taken with tent",
    )


def test_each_item_of_a_cart_of_100_counts_in_any_order():
    shop, others = camping().fit(), [f"unknown-{n}" for n in range(97)]
    carts = [["tent", *others, "stove", "tent"], ["stove", "tent", *others[::-1]]]
    first, second = (shop.ask("together", seeds=" ".join(cart)) for cart in carts)
    assert first == second
    assert set(first.items[:2]) == {"pegs", "gas"}
    assert not {"tent", "stove"} & set(first.items)
    assert reasons_of(first)["gas"] == "often bought with stove"


def test_orders_count_that_the_live_pairs_miss():
    """Both items were first taken long before, far apart."""
    shop = Shop()
    for user in range(5):
        for item in ["beans", *(f"filler-{n}" for n in range(12)), "filters"]:
            shop.order(f"u{user}", item)
        shop.order(f"u{user}", "beans filters")
    assert shop.ask("together", seeds="beans").items[0] != "filters"
    assert shop.fit().ask("together", seeds="beans").items[0] == "filters"


def test_a_new_pair_shows_before_the_next_fit_and_an_undone_one_goes():
    shop = camping().fit()
    for user in range(6):
        shop.order(f"u{user}", "torch batteries", event="cart")
    assert next(iter(reasons_of(shop.ask("together", seeds="torch")).items())) == (
        "batteries",
        "goes with torch",
    )
    for user in range(6):
        shop.order(f"u{user}", "batteries", event="remove_from_cart")
    assert "batteries" not in shop.ask("together", seeds="torch").items


def test_the_model_holds_no_pair_of_one_user_and_forgets_the_erased():
    shop = camping()
    for _ in range(30):
        shop.order("spammer", "tent junk")
    shop.order("ana", "junk").order("ana", "stove secret").order("bo", "stove secret")
    assert shop.fit().ask("together", seeds="tent").items[0] == "pegs"
    assert not reasons_of(shop.ask("together", seeds="tent"))["junk"].startswith("often")
    assert item_key("secret") in shop.engine.model.tables["together"][0]
    del shop.packed["bo"]
    assert item_key("secret") not in shop.fit().engine.model.tables["together"][0]


def test_an_unknown_seed_gets_trending_and_a_user_not_what_they_have():
    shop = camping().fit()
    unknown = shop.ask("together", seeds="nothing")
    assert (unknown.items[0], unknown.personal, len(unknown.items)) == ("milk", False, 6)
    assert sorted(shop.ask("together", "u1", seeds="stove").items) == ["gas"]
    assert Shop().fit().ask("together", seeds="tent").items == []


def test_a_list_does_not_depend_on_its_batch():
    shop = camping().fit()
    feed, carts = Feeds(shop.settings).get("together"), [["tent"], [], ["gas", "milk"], ["nothing"]] * 8

    def lists(part):
        subjects = [Subject(seeds=cart) for cart in part]
        return shop.engine.lists(feed, Profiles.empty(len(part)), subjects, Query(), shop.time)

    assert lists(carts) == [lists([cart])[0] for cart in carts]


def test_nothing_is_fitted_without_such_a_feed():
    assert World().send([(user, item) for user in "ab" for item in "xy"]).train(blend=False).tables == {}


@pytest.mark.parametrize("seed", range(3))
def test_the_chances_are_those_of_the_formula(seed):
    random, shop, orders = np.random.default_rng(seed), Shop(), []
    for user in random.integers(25, size=70).tolist():
        items = list(map(str, random.integers(30, size=random.integers(1, 9))))
        shop.order(f"u{user}", " ".join(items))
        orders.append((user, set(items)))
    users, total = [user for user, _ in orders], sum(len(items) for _, items in orders)
    weights, later = [], total
    for user, items in orders:
        standing = 1 if users.count(user) > 1 else 0.25
        weights.append(standing / len(items) ** 0.5 / (later / total + companions.RECENT_SHARE))
        later -= len(items)
    mean = sum(weight * len(items) for weight, (_, items) in zip(weights, orders, strict=True)) / total
    sums, voters = defaultdict(float), defaultdict(set)
    for weight, (user, items) in zip(weights, orders, strict=True):
        for one in items:
            for other in items:
                sums[one, other] += weight / mean / sum(u == user and one in its for u, its in orders)
                voters[one, other].add(user)
    expected = {
        (item_key(one), item_key(other)): value / (sums[one, one] + companions.SHRINKAGE)
        for (one, other), value in sums.items()
        if one != other and len(voters[one, other]) > 1
    }

    kinds = kinds_named(["purchase"])
    fitted = companions.fit_companions(Takings.of(shop.history(), shop.engine.signals, kinds), kinds, 1)
    ones, others = np.repeat(fitted.keys, np.diff(fitted.starts)), fitted.keys[fitted.others]
    pairs = zip(ones.tolist(), others.tolist(), strict=True)
    assert dict(zip(pairs, fitted.chances, strict=True)) == pytest.approx(expected, rel=1e-4)


def test_an_item_keeps_its_strongest_companions_when_many_tie():
    shop = Shop()
    for user in "ab":
        shop.order(user, " ".join(["seed", *map(str, range(90))]))
    fitted = companions.Companions(*shop.order("c", "seed 89").fit().engine.model.tables["together"])
    assert set(np.diff(fitted.starts)) == {companions.WIDTH}
    assert shop.ask("together", seeds="seed").items[0] == "89"
