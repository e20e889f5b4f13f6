"""The recipes, followed as they are printed. What they promise is then checked for every user and item."""

import csv
import json
from collections import Counter
from contextlib import closing

import httpx
import msgspec
import pytest
import redis

from stream_rec import Client
from tests.support.polling import eventually
from tests.support.printed import Page


@pytest.fixture
def follow(tmp_path, process_group):
    return lambda recipe, **options: Page(f"docs/recipes/{recipe}.md", tmp_path, process_group, **options)


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def catalogue_of(page, recipe):
    return {row["item_id"]: row for row in rows_of(page.folder / "examples" / recipe / "items.csv")}


def ids(answer):
    return [item["item_id"] for item in answer["items"]]


def listed(http, **parameters):
    return ids(http.get("/v1/recommendations", params=parameters).raise_for_status().json())


def cached(page, pattern):
    """What a plain GET gives for each of these keys."""
    with closing(redis.Redis.from_url(page.up.settings.redis)) as server:
        keys = list(server.scan_iter(pattern, 10_000))
        return {key.decode(): msgspec.msgpack.decode(server.get(key))["items"] for key in keys}


def test_the_home_page(follow):
    with follow("home-page") as page:
        page.run(until="Read a row from Redis")
        titles = catalogue_of(page, "home-page")
        horror = {item for item, row in titles.items() if row["tags"] == "Horror"} | {"the-attic"}

        def forbidden(country=None, kids=False):
            abroad = {item for item, row in titles.items() if country not in row["countries"].split("|")}
            return {item for item in abroad if titles[item]["countries"]} | (horror if kids else set())

        people = {"ana": {"country": "DE"}, "kim": {"country": "US", "kids": True}}
        people |= {
            f"viewer-{n}": {"country": ("DE", "US", "FR")[n % 3], "kids": n % 2 == 0} for n in range(6)
        }
        request = json.loads((page.folder / "page.json").read_text())
        with httpx.Client(base_url=page.up.url, timeout=60) as http, Client(page.up.settings.redis) as client:
            for user, attributes in people.items():
                http.put("/v1/users", params={"user_id": user}, json={"attributes": attributes})
            for user, attributes in (people | {"viewer-99": {}, "stranger": {}}).items():
                out = forbidden(**attributes) | {"pip-returns"}
                rows = http.post("/v1/page", json=request | {"user_id": user}).json()["rows"]
                shown = [item for row in rows for item in ids(row)]
                assert len(shown) == len(set(shown))
                assert [len(ids(row)) for row in rows[1::3]] == [1 if attributes.get("kids") else 2, 3]
                if user == "ana":
                    assert {titles[item]["tags"] for item in ids(rows[2])} == {"Space"}
                shown += listed(http, user_id=user, k=50)
                shown += listed(http, user_id=user, feed="genre", **{"param.genre": "horror"})
                shown += [item for items in cached(page, f"rec:*:{user}").values() for item in items]
                for feed in ("for-you", "because", "continue"):
                    shown += client.recommend(user, k=50, feed=feed)
                assert not out & set(shown), user

                for_you = listed(http, user_id=user, feed="for-you", k=15)
                assert len(for_you) == 15
                creators = [titles[item]["creator"] if item in titles else item for item in for_you]
                assert all(max(Counter(creators[at : at + 5]).values()) <= 2 for at in range(15)), user
                assert "five-soups" not in for_you or for_you[2] == "five-soups"
        page.run()
        eventually(lambda: cached(page, "rec:feed:continue:ana") == {"rec:feed:continue:ana": []})


def test_the_shop(follow):
    with follow("shop", lagging=["python together.py"]) as page:
        page.run()
        products = catalogue_of(page, "shop")
        price = {item: float(row["price"]) for item, row in products.items()}
        sold_out = {"gas", "olive-oil"}
        bought = {}
        for event in rows_of(page.folder / "events.csv"):
            if event["event"] == "purchase":
                bought.setdefault(event["user_id"], set()).add(event["item_id"])

        with httpx.Client(base_url=page.up.url, timeout=60) as http:
            for item in products:
                others = products.keys() - sold_out - {item}
                alternatives = listed(http, feed="alternatives", item_id=item, k=50)
                assert set(alternatives) == {one for one in others if price[one] <= 1.5 * price[item]}
                cart = listed(http, feed="cart", item_id=[item, item], k=50, **{"param.max_price": 10})
                assert set(cart) == {one for one in others if price[one] <= 10}

        def in_step():
            values = cached(page, "rec:feed:*") | cached(page, "rec:user:*") | cached(page, "rec:similar:*")
            assert not sold_out & {item for items in values.values() for item in items}
            for user, items in bought.items():
                assert set(values.get(f"rec:feed:buy-again:{user}", ())) == items - sold_out
            return values.get("rec:feed:bought-together:tent", [])[:2] == ["pegs", "groundsheet"]

        eventually(in_step, interval=0.5)

        mails = rows_of(page.folder / "e-mail.csv")
        assert Counter(row["user_id"] for row in mails) == dict.fromkeys(bought, 3)
        for row in mails:
            assert price[row["item_id"]] >= 5
            assert row["item_id"] not in sold_out | bought[row["user_id"]]

        with httpx.Client(base_url=page.up.url, timeout=60) as http:
            http.delete("/v1/events", params={"user_id": "ana", "item_id": "soap"}).raise_for_status()
            assert set(listed(http, feed="buy-again", user_id="ana")) == bought["ana"] - {"soap"}
            http.delete("/v1/users", params={"user_id": "ana"}).raise_for_status()
            assert listed(http, feed="buy-again", user_id="ana") == []
            assert cached(page, "rec:*:ana") == {}


def test_the_page_on_feeds(tmp_path, process_group):
    with Page("docs/feeds.md", tmp_path, process_group) as page:
        page.run()
