import msgspec
import pytest

from stream_rec.schema.events import RECORD_ERRORS
from stream_rec.schema.items import Item, parse_item, parse_item_record


def test_a_change_sets_only_its_fields_and_null_clears():
    item = parse_item(
        {"item_id": 7, "title": "Seven", "tags": "a| b|a", "expires_at": "2030-01-01"}
    ).applied_to(None)
    assert item == Item("7", "Seven", tags=("a", "b"), expires_at=1893456000)
    item = parse_item({"item_id": "7", "hidden": True, "expires_at": None}).applied_to(item)
    assert item == Item("7", "Seven", tags=("a", "b"), hidden=True)


def test_a_key_with_no_value_deletes_and_a_later_entry_starts_afresh():
    deleted = parse_item_record(b"7", None).applied_to(Item("7", "Seven"))
    assert deleted == Item("7", deleted=True)
    assert parse_item({"item_id": "7", "title": "VII"}).applied_to(deleted) == Item("7", "VII")
    assert parse_item({"item_id": "7", "deleted": False}).applied_to(deleted) == Item("7")


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"features": {"price": 5}},
        {"attributes": {"price": 5}},
        {"tags": ["sale"], "hidden": False, "expires_at": None},
        {"title": None, "deleted": None},
        {"title": ""},
    ],
)
def test_an_update_does_not_bring_a_deleted_item_back(fields):
    deleted = Item("7", deleted=True)
    assert parse_item({"item_id": "7"} | fields).applied_to(deleted) == deleted


def test_attributes_are_set_name_by_name_and_survive_storage():
    def update(item, attributes):
        return parse_item({"item_id": "7", "attributes": attributes}).applied_to(item)

    item = update(None, {"price": 4.5, "stock": 3, "code": "007", "new": True, "sizes": ["S", 40]})
    item = update(update(item, {"price": None, "stock": 0}), {})
    assert item.attributes == {"stock": 0, "code": "007", "new": True, "sizes": ("S", "40")}
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(item), type=Item) == item
    assert update(item, None).attributes == {}
    with pytest.raises(RECORD_ERRORS, match="500 names"):
        update(item, dict.fromkeys(map(str, range(499)), 1))


@pytest.mark.parametrize(
    "fields",
    [
        {"item_id": ""},
        {"features": {"x": float("nan")}},
        {"embedding": [1e300]},
        {"tags": [["nested"]]},
        {"tags": "|".join(map(str, range(1001)))},
        {"expires_at": "soon"},
        {"attributes": {"size": {"width": 1}}},
        {"attributes": {"price": float("nan")}},
        {"attributes": {"": 1}},
    ],
)
def test_a_bad_item_names_its_field(fields):
    with pytest.raises(RECORD_ERRORS, match=next(iter(fields))):
        parse_item({"item_id": "i"} | fields)
