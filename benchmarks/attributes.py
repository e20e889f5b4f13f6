"""Made-up attributes for the users and items of any log, and feeds that read them."""

from collections.abc import Sequence
from typing import Any

from benchmarks.logs import TASTE_ITEMS
from stream_rec.live.catalogue import write_items
from stream_rec.schema.accounts import Account
from stream_rec.schema.items import parse_item
from stream_rec.store import Store

COUNTRIES = [f"C{number}" for number in range(20)]
FEEDS = {
    "mail": {
        "filter": "user.country IN countries AND price < 80",
        "boost": [{"when": "price < 10", "factor": 1.5}],
        "cap": [{"by": "maker", "at_most": 2}],
    },
    "nobody": {"filter": "user.country = 'nowhere'"},  # the worst case for an audience: every user is judged
}
_PAGE = 5000


def entry_of(item_id: str, number: int, items: int) -> dict[str, Any]:
    """The wire object of the item with that number among so many."""
    return {
        "item_id": item_id,
        "title": f"Word{number % 1009} word{number % 10_007}",
        "tags": [f"shelf{number % max(items // TASTE_ITEMS, 1)}"],
        "attributes": {
            "price": number % 97,
            "maker": f"m{number % 997}",
            "countries": COUNTRIES[number % 3 :: 3],
        },
    }


def describe(store: Store, users: Sequence[str], items: Sequence[str]) -> None:
    """Give these items entries and these users a country, straight in Redis."""
    for begin in range(0, len(items), _PAGE):
        page = enumerate(items[begin : begin + _PAGE], begin)
        changes = [parse_item(entry_of(item_id, number, len(items))) for number, item_id in page]
        view = store.catalogue.view()
        store.commit([write_items(store, view, dict(enumerate(changes)), [0] * len(changes), len(items))[0]])
    accounts = [Account(stated={"country": (1.0, country)}).pack() for country in COUNTRIES]
    for shard, names in store.shards.group(users).items():
        pairs = (part for at, name in enumerate(names) for part in (name, accounts[at % len(accounts)]))
        store.connection.call("HSET", store.shards.keys[shard].accounts, *pairs)
