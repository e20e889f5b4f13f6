"""Checkpoints, eviction, and the queue of changed items."""

import numpy as np

from stream_rec.engine.engine import Engine
from stream_rec.engine.query import Query
from stream_rec.ids import item_key
from stream_rec.schema.items import Item
from tests.support.world import NOW, World, share_of, taste_events


def test_an_engine_restored_from_a_checkpoint_carries_on_alike():
    events = taste_events(users=400, items=150, each=20)
    whole, restored = World(), World()
    for world in (whole, restored):
        world.describe("catalogue only", hidden=True)
        world.send([*events[:5000], ("a0", "id with 🎬 and \0")])
    arrays = restored.engine.dump_counts()
    for array in arrays.values():
        array.flags.writeable = False
    restored.engine = Engine(restored.settings)
    restored.engine.load_counts(arrays)
    assert restored.engine.name_of(item_key("id with 🎬 and \0")) == "id with 🎬 and \0"
    assert restored.engine.name_of(item_key("catalogue only")) is None

    expected, found = (world.send(events[5000:]).engine.dump_counts() for world in (whole, restored))
    assert all(np.array_equal(expected[name], found[name]) for name in expected)
    assert restored.top("a1") == whole.top("a1")


def test_an_empty_checkpoint_loads():
    world = World()
    world.engine.load_counts(World().engine.dump_counts())
    assert world.send([("u", "x")]).top("nobody") == ["x"]


def test_endless_new_items_level_off_and_the_warm_ones_stay():
    world = World(limits={"max_items": 200}).send(taste_events())
    world.describe("cold", tags=("tag",), hidden=True)
    world.describe("a1", tags=("tag",))
    world.train(blend=False)
    for wave in range(20):
        world.send([(f"u{wave}-{n // 5}", f"passing{wave}-{n}") for n in range(100)])
        assert world.engine.evidence.table.size <= 200
        assert share_of("a", world.top("a0", exploration=0)) == 1
    assert world.engine.name_of(item_key("passing0-0")) is None
    assert "passing19-98" in world.engine.similar("passing19-99", Query(4), NOW).items
    assert len(world.engine.take_changed(1000)) == world.engine.evidence.table.size

    world.send([("u0-0", "a2"), ("late", "cold")])  # a context of evicted items, and one that comes back
    assert world.listing("late", Query(tags=("tag",))).items == ["a1"]
    assert "cold" not in world.top("a0", 200)


def test_changed_items_come_once_each_and_the_longest_waiting_first():
    world = World().send([("u", "x")]).send([("v", "y")]).send([("w", "x")])
    world.describe("z")
    assert world.engine.take_changed(2) == ["x", "y"]
    assert world.engine.take_changed(9) == ["z"]
    assert sorted(world.send([("u", "z")]).engine.take_changed(9)) == ["x", "z"]


def test_slots_of_purged_items_push_out_no_item_that_exists():
    world = World(limits={"max_items": 100})
    lasting = {f"lasting{n}" for n in range(99)}
    world.engine.update_catalogue(Item(item) for item in lasting)
    for n in range(50):
        world.engine.update_catalogue([Item(f"passing{n}")], purged=[f"passing{n - 1}"])
        assert world.engine.evidence.table.size <= 105
        assert set(world.top("nobody", 200)) == lasting | {f"passing{n}"}


def test_a_purged_item_is_listed_only_for_its_events():
    world = World().send([("u", "used")])
    for item in ("used", "unused"):
        world.describe(item, tags=("old",), expires_at=NOW - 1)
    world.engine.update_catalogue([], purged=["used", "unused"])
    assert world.top("nobody") == ["used"]
    assert world.listing("nobody", Query(tags=("old",))).items == []
    assert world.engine.name_of(item_key("unused")) is None
    assert set(world.send([("u", "unused")]).top("nobody")) == {"used", "unused"}


def test_an_item_whose_events_are_all_taken_back_is_listed_only_for_its_entry():
    world = World()
    world.describe("listed")
    world.send([("u", item, name) for name in ("like", "unlike") for item in ("listed", "bare")])
    world.send([("v", "other")])
    assert set(world.top("nobody")) == {"listed", "other"}
    assert world.engine.allowed(["listed", "bare"], Query(), NOW) == [True, False]
    reranked = world.engine.rerank(world.profiles("nobody"), ["bare", "other"], world.ranking(), NOW)
    assert reranked.items == ["other", "bare"]
