"""Which cached lists an edit of the catalogue affects."""

import numpy as np
import pytest
from msgspec.structs import replace

from stream_rec.engine.feeds.feed import Feeds
from stream_rec.feed_names import PERSONAL
from stream_rec.ids import item_key
from stream_rec.live import edits as module
from stream_rec.live.edits import Edits
from stream_rec.schema.items import Item
from stream_rec.schema.lists import CachedList
from stream_rec.settings import Settings

FEED = {
    "cached": True,
    "filter": "price < 10 AND owner != user.id",
    "boost": [{"when": "original", "factor": 1.5}],
    "quota": [{"when": "fresh", "share": 0.2}],
    "pin": [{"item_id": "pinned"}],
}
MISSED = np.array([item_key("missed")], np.uint64).astype(np.uint32).tobytes()
LIST = CachedList("", ["top", "deep"], [1, 1], 0, "", "personal", 0, 0, "", None, catalogue=5, missed=MISSED)


def after(old, new):
    edits = Edits(Feeds(Settings(feeds={"f": FEED})), 1)
    edits.note([(old, new)], 6)
    return edits


def item(item_id, price=5, **attributes):
    return Item(item_id, attributes={"price": price, **attributes})


@pytest.mark.parametrize(
    ("old", "new", "affected"),
    [
        (item("top"), item("top", 6, colour="red"), False),
        (item("top"), item("top", 11), True),
        (item("top"), item("top", owner="ana"), True),
        (item("top"), replace(item("top"), tags=("other",)), True),
        (item("deep"), item("deep", 11), False),
        (item("deep"), item("deep", original=True), True),
        (item("missed", 11), item("missed", 12), False),
        (item("missed", 11), item("missed"), True),
        (item("other", 11), item("other"), False),
        (None, item("other"), False),
        (None, item("other", fresh=True), True),
        (None, item("other", 11, fresh=True), False),
        (item("pinned", 11), item("pinned"), True),
        (replace(item("other"), hidden=True), item("other"), True),
    ],
)
def test_the_first_place_of_a_feed(old, new, affected):
    edits = after(old, new)
    assert edits.affects("f", LIST, None, 1) is affected
    assert not edits.affects("f", replace(LIST, catalogue=6), None, 1)
    assert edits.sweep_mark == 6 or not affected or old.attributes == new.attributes


def test_a_list_with_no_rules_minds_only_its_own_items_unless_it_is_short():
    for old, new in [(None, item("other")), (item("top"), item("top", 11))]:
        assert not after(old, new).affects(PERSONAL, LIST, None, 2)
    assert after(None, item("other")).affects(PERSONAL, replace(LIST, missed=None), None, 2)
    assert after(item("deep"), Item("deep", deleted=True)).affects(PERSONAL, LIST, None, 2)
    assert after(item("seed"), item("seed", 6)).affects(PERSONAL, LIST, "seed", 2)


def test_what_is_forgotten_counts_as_affecting_older_lists(monkeypatch):
    monkeypatch.setattr(module, "REMEMBERED", 10)
    edits = after(item("top"), item("top", 11))
    for mark in range(7, 40):
        edits.note([(item(f"x{mark}"), item(f"x{mark}", 11))], mark)
    assert edits.affects("f", LIST, None, 1)
    assert not edits.affects("f", replace(LIST, catalogue=37), None, 1)
    assert Edits(Feeds(Settings()), 6).affects(PERSONAL, LIST, None, 1)


def test_an_edit_of_a_seed_calls_for_a_sweep_even_if_the_seed_could_not_be_listed():
    feed = {"source": "because", "cached": True, "filter": "price < 10 AND topic = item.sequel"}
    edits = Edits(Feeds(Settings(feeds={"f": feed})), 1)
    edits.note([(item("seed", 11, sequel="a"), item("seed", 11, sequel="b"))], 6)
    assert edits.sweep_mark == 6
    assert edits.affects("f", replace(LIST, seed="seed"), None, 2)
