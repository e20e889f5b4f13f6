"""Terms, numeric features and embeddings: what counts as alike."""

import numpy as np
import pytest

from stream_rec.engine.query import Query
from stream_rec.engine.state.content import ContentIndex
from stream_rec.engine.state.embeddings import WEIGHT
from stream_rec.engine.state.table import ItemTable
from stream_rec.engine.state.term_index import Seeds
from stream_rec.engine.state.terms import MAX_TERMS, unit_terms
from stream_rec.ids import item_key
from stream_rec.schema.items import Interests, Item
from tests.support.world import NOW, World, share_of


def cosine(a, b):
    a, b = unit_terms(a), unit_terms(b)
    return sum(weight * b.get(term, 0) for term, weight in a.items())


class Shelf:
    """A content index on a table of its own."""

    def __init__(self, items=()):
        self.table = ItemTable()
        self.content = ContentIndex(self.table)
        self.put(items)

    def slots(self, item_ids):
        return self.table.add(np.array([item_key(item_id) for item_id in item_ids], np.uint64))

    def put(self, items):
        self.content.put(self.slots(item.item_id for item in items), items)

    def matches(self, items):
        """Of each of these items with each."""
        slots = self.slots(item.item_id for item in items)
        seeds = Seeds.of(slots[:, None].copy(), np.ones((len(slots), 1, 1), np.float32))
        return self.content.scores(seeds, np.tile(slots, (len(slots), 1)))[:, 0]


def similar(items, seed, k=1):
    world = World()
    world.engine.update_catalogue(items)
    return world.engine.similar(seed, Query(k), NOW).items


def test_terms_are_bounded_and_of_unit_length():
    item = Item("x", "A title", "word " * 9 + " ".join(map(str, range(999))), ("a",), {"year": 1e15})
    item = Item("x", item.title, item.description, tuple("abcdefghijklmnop"), item.features)
    assert len(unit_terms(item)) == MAX_TERMS
    assert cosine(item, item) == pytest.approx(1)
    assert unit_terms(Item("x", features={"zero": 0.0})) == {}


def test_a_stated_feature_matches_a_tag_of_that_name():
    assert cosine(Interests(features={"romance": 0.9}), Item("x", tags=("Romance",))) == pytest.approx(1)


@pytest.mark.parametrize("scale", [1, 5, 100])
def test_a_stated_feature_prefers_the_item_that_has_more_of_it(scale):
    def film(romance):
        return Item("x", features={"romance": romance * scale, "action": (1 - romance) * scale})

    wish = Interests(features={"romance": 0.9 * scale, "action": 0.1 * scale})
    assert cosine(wish, film(0.9)) > cosine(wish, film(0.1)) + 0.1


def test_a_price_and_a_year_do_not_swamp_the_tags():
    rows = [
        ("cam1", "camera", 1200, 2021),
        ("cam2", "camera", 15, 2019),
        ("sofa1", "sofa", 1300, 2020),
        ("sofa2", "sofa", 600, 2022),
        ("hat", "hat", 9, 2021),
    ]
    items = [Item(name, tags=(tag, "shop"), features={"price": p, "year": y}) for name, tag, p, y in rows]
    assert [similar(items, seed) for seed in ("cam1", "cam2", "sofa1")] == [["cam2"], ["cam1"], ["sofa2"]]


@pytest.mark.parametrize(
    ("values", "near"), [((9, 90, 1200, 1250, 40_000), 3), ((1950, 1975, 2019, 2020), 3)]
)
def test_among_items_with_the_same_tags_the_nearest_value_wins(values, near):
    items = [Item(str(at), tags=("same",), features={"number": value}) for at, value in enumerate(values)]
    assert similar(items, "2") == [str(near)]


def test_items_match_only_by_a_term_that_they_share_as_the_catalogue_changes():
    random, shelf = np.random.default_rng(0), Shelf()
    for turn in range(3):
        words = random.integers(turn * 20_000, turn * 20_000 + 40_000, (400, 10))
        items = [Item(str(n), title=" ".join(f"w{word}" for word in own)) for n, own in enumerate(words)]
        shelf.put(items)
        shares = [[not first.isdisjoint(second) for second in map(set, words)] for first in map(set, words)]
        assert np.array_equal(shelf.matches(items) != 0, shares)
    # The numbers of terms that no item has any more were used again.
    assert np.count_nonzero(shelf.content.vocabulary.keys) <= 2 * words.size


def test_an_interest_that_no_item_has_leaves_the_list_impersonal():
    world = World()
    world.describe("x", tags=("jazz",))
    assert not world.listing("nobody", interests=Interests(tags=("polka",))).personal


def embedded(vectors, prefix=""):
    return [Item(f"{prefix}{n}", embedding=tuple(vector)) for n, vector in enumerate(vectors.tolist())]


@pytest.mark.parametrize("dimensions", [3, 64, 768])
@pytest.mark.parametrize("size", [1e-20, 1, 1e14])
def test_the_match_of_embeddings_is_their_cosine_in_all_dimensions(dimensions, size):
    half = np.random.default_rng(0).standard_normal((100, dimensions))
    vectors = np.vstack([half, -half]) / np.linalg.norm(np.vstack([half, half]), axis=1, keepdims=True)
    items = embedded(size * vectors)
    assert Shelf(items).matches(items) == pytest.approx(WEIGHT * np.maximum(vectors @ vectors.T, 0), abs=0.01)


@pytest.mark.parametrize("one_by_one", [False, True])
def test_embeddings_that_all_lie_in_a_narrow_cone_are_told_apart(one_by_one):
    random, world = np.random.default_rng(0), World()
    centres = 3 * random.standard_normal(48) + random.standard_normal((100, 48))
    items = [
        Item(f"{n % 100}-{n}", embedding=tuple(centres[n % 100] + 0.25 * random.standard_normal(48)))
        for n in range(1000)
    ]
    for batch in [[item] for item in items] if one_by_one else [items]:
        world.engine.update_catalogue(batch)
    lists = world.engine.similar_lists([f"{n}-{n}" for n in range(50)], 12, NOW)
    assert np.mean([share_of(f"{n}-", listing.items[:5]) for n, listing in enumerate(lists)]) > 0.95
    assert np.mean([listing.scores[-1] for listing in lists]) < 0.3


def test_embeddings_of_the_commonest_length_are_used_and_follow_a_change_of_model():
    random = np.random.default_rng(0)
    odd, old, new = (embedded(random.standard_normal((n, size))) for n, size in ((1, 5), (60, 8), (60, 16)))
    shelf = Shelf(odd)
    shelf.put([*old[1:], Item("zero", embedding=(0.0,) * 8)])
    assert shelf.content.has(shelf.slots(["0", "1", "zero"])).tolist() == [False, True, False]
    for item in new:
        shelf.put([item])
    assert shelf.matches(new) == pytest.approx(Shelf(new).matches(new), abs=0.06)
    shelf.put([Item(item.item_id) for item in [*new, Item("zero")]])
    assert not shelf.content.described


def test_terms_and_embeddings_stay_with_their_items_when_others_are_dropped():
    vectors = np.random.default_rng(0).standard_normal((200, 16))
    items = [Item(str(n), tags=(f"t{n % 70}",), embedding=tuple(vectors[n])) for n in range(200)]
    shelf = Shelf(items)
    shelf.content.renumber(shelf.table.keep(np.arange(1, 200, 2)))
    assert shelf.matches(items[1::2]) == pytest.approx(Shelf(items[1::2]).matches(items[1::2]), abs=0.06)
