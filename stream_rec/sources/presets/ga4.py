"""Rows of Google Analytics 4's BigQuery export, with its e-commerce events."""

from stream_rec.sources.presets.preset import Preset, Record


def _unwrap(record: Record) -> Record:
    """The export writes "(not set)" for a missing id, which would become one very popular item."""
    items = record.get("items")
    if type(items) is not list:
        return record
    return record | {"items": [i for i in items if type(i) is not dict or i.get("item_id") != "(not set)"]}


GA4 = Preset(
    recognises=lambda record: "user_pseudo_id" in record and "event_name" in record,
    unwrap=_unwrap,
    each="items",
    fields={
        "user_id": ["user_id", "user_pseudo_id"],
        "anonymous_id": ["user_pseudo_id"],
        "event": ["event_name"],
        "timestamp": ["event_timestamp"],
    },
    names={
        "view_item_list": "impression",
        "select_item": "click",
        "view_item": "view",
        "add_to_cart": "cart",
        "remove_from_cart": "remove_from_cart",
        "add_to_wishlist": "bookmark",
        "purchase": "purchase",
    },
    ignore=[
        *("view_cart", "begin_checkout", "add_shipping_info", "add_payment_info", "refund"),
        *("view_promotion", "select_promotion"),
    ],
    ignores_itemless=True,
)
