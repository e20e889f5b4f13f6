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
    assert parse_item({"item_id": "7", "tags": [1]}).applied_to(deleted) == Item("7", tags=("1",))


@pytest.mark.parametrize(
    "fields",
    [
        {"item_id": ""},
        {"features": {"x": float("nan")}},
        {"embedding": [1e300]},
        {"tags": [["nested"]]},
        {"tags": "|".join(map(str, range(1001)))},
        {"expires_at": "soon"},
    ],
)
def test_a_bad_item_names_its_field(fields):
    with pytest.raises(RECORD_ERRORS, match=next(iter(fields))):
        parse_item({"item_id": "i"} | fields)
