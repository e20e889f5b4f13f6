"""A new user clicks, watches and skips, and the list follows."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from stream_rec.local.demo.api import Api
from stream_rec.local.demo.traffic import GUEST

_SHOWN = 5
_BROWSED = 50
_FIRST_LIST_SECONDS = 10  # the history is in Redis at the start, but the server may not have read it yet

Entry = dict[str, Any]  # an item of a list, with its title, tags and reasons


@dataclass(frozen=True)
class Stop:
    """The list after `event` on `item`, or with None for both, before any event."""

    event: str | None
    item: Entry | None
    items: list[Entry]
    before: list[str]  # the ids of the list that it replaces
    seconds: float  # from sending the event to having read the list


def tour(api: Api, now: float) -> Iterator[Stop]:
    """`now` is the stream's time. The tour ends early if there are too few items to act on."""
    deadline = time.monotonic() + _FIRST_LIST_SECONDS
    while not (items := _list(api)) and time.monotonic() < deadline:
        time.sleep(0.1)
    popular = api.get("/v1/trending", k=_BROWSED, details="true")["items"]
    yield Stop(None, None, items, [], 0)
    touched: list[Entry] = []
    for step, event in enumerate(("click", "watch", "skip")):
        if not items:
            return
        item = _something_else(popular, items, touched) if event == "watch" else items[0]
        touched.append(item)
        fields = {
            "user_id": GUEST,
            "item_id": item["item_id"],
            "event": event,
            "timestamp": now + step / 1000,
        }
        before, began = [one["item_id"] for one in items], time.perf_counter()
        api.post("/v1/events", [fields | ({"watch_ratio": 1} if event == "watch" else {})])
        items = _list(api)
        yield Stop(event, item, items, before, time.perf_counter() - began)


def _list(api: Api) -> list[Entry]:
    return api.get("/v1/recommendations", user_id=GUEST, k=_SHOWN, explain="true", details="true")["items"]


def _something_else(popular: list[Entry], shown: list[Entry], touched: list[Entry]) -> Entry:
    """A change of taste shows best: a popular item that shares no tag with what the guest has met."""
    ids = {one["item_id"] for one in [*shown, *touched]}
    tags = {tag for one in touched for tag in one.get("tags") or ()}
    others = [one for one in popular if one["item_id"] not in ids]
    return min(others or shown, key=lambda one: len(tags.intersection(one.get("tags") or ())))
