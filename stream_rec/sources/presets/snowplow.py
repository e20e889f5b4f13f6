"""Snowplow's enriched events, as lines of its stream or as the JSON that its analytics SDKs make of them."""

import re
from typing import Any

import msgspec

from stream_rec.schema.events import BadRecord
from stream_rec.sources.presets.preset import Preset, Record

_WIDTH = 131
# The places in a line of the fields that can name a user, an item, an event or a time.
_PLACES = {
    **{"app_id": 0, "collector_tstamp": 3, "event": 5, "event_id": 6},
    **{"user_id": 12, "domain_userid": 15, "network_userid": 17, "page_url": 29, "page_urlpath": 35},
    **{"se_category": 53, "se_action": 54, "se_label": 55, "se_property": 56, "se_value": 57},
    **{"ti_sku": 68, "ti_quantity": 72, "derived_tstamp": 124, "event_name": 126},
}
_CONTEXTS, _UNSTRUCT_EVENT, _DERIVED_CONTEXTS = 52, 58, 122
_SCHEMA = re.compile(r"iglu:([^/]+)/([^/]+)/[^/]+/(\d+)-.*")
_ECOMMERCE = "com_snowplowanalytics_snowplow_ecommerce"


class _Described(msgspec.Struct):
    schema: str
    data: Any

    def key(self, prefix: str) -> str:
        """The SDKs' name: `iglu:com.acme/myThing/jsonschema/1-0-0` is `<prefix>_com_acme_my_thing_1`."""
        parts = _SCHEMA.fullmatch(self.schema)
        if not parts:
            raise BadRecord("malformed", f"{self.schema[:100]!r} is no Iglu schema")
        name = re.sub(r"(?<=[^A-Z_])(?=[A-Z])", "_", parts[2])
        return re.sub(r"[.-]", "_", f"{prefix}_{parts[1]}_{name}_{parts[3]}").lower()


class _Event(msgspec.Struct):
    data: _Described


class _Contexts(msgspec.Struct):
    data: list[_Described]


def is_line(raw: bytes) -> bool:
    return raw.count(b"\t") >= _WIDTH - 1 and not raw.startswith(b"{")


def read_line(raw: bytes) -> Record:
    """One line of the enriched stream, under the names that the SDKs give its parts."""
    cells = raw.decode().split("\t")
    record: Record = {name: cells[place] for name, place in _PLACES.items() if cells[place]}
    if cells[_UNSTRUCT_EVENT]:
        event = msgspec.json.decode(cells[_UNSTRUCT_EVENT], type=_Event).data
        record[event.key("unstruct_event")] = event.data
    for place in (_CONTEXTS, _DERIVED_CONTEXTS):
        for context in msgspec.json.decode(cells[place], type=_Contexts).data if cells[place] else ():
            record.setdefault(context.key("contexts"), []).append(context.data)
    return record


SNOWPLOW = Preset(
    recognises=lambda record: "collector_tstamp" in record,
    each=f"contexts_{_ECOMMERCE}_product_1",
    fields={
        "user_id": ["user_id", "domain_userid", "network_userid"],
        "anonymous_id": ["domain_userid"],
        "item_id": ["id", "ti_sku"],
        "event": [f"unstruct_event_{_ECOMMERCE}_snowplow_ecommerce_action_1.type", "se_action", "event_name"],
        "timestamp": ["derived_tstamp", "collector_tstamp"],
        "quantity": ["quantity", "ti_quantity"],
    },
    # `transaction` is a common spelling of purchase. Listing it would reject the older event of that name,
    # whose items follow as `transaction_item`s.
    names={
        "list_view": "impression",
        "list_click": "click",
        "product_view": "view",
        "add_to_cart": "cart",
        "remove_from_cart": "remove_from_cart",
        "transaction_item": "purchase",
    },
    ignore=["page_view", "page_ping", "promo_view", "promo_click", "checkout_step", "refund", "trns_error"],
    ignores_itemless=True,
)
