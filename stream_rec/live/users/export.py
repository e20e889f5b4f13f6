"""All that is held on one user, as plain values."""

import math
from collections.abc import Callable
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from stream_rec.feed_names import PERSONAL
from stream_rec.ids import origin_of
from stream_rec.schema.accounts import Account
from stream_rec.schema.events import DWELL_HALF_SECONDS
from stream_rec.schema.profiles import BOT, UNDONE
from stream_rec.settings import Settings
from stream_rec.settings.events import kind_of
from stream_rec.signals.records import DWELL, QUANTITY_STEPS, RATING, VALUE_STEPS, WATCH, Profiles, times_of
from stream_rec.signals.weights import SignalTable, digest
from stream_rec.store import Store

NameOf = Callable[[int], str | None]


def export_user(settings: Settings, store: Store, user_id: str, name_of: NameOf) -> dict[str, Any] | None:
    """None if nothing is held. An item that `name_of` no longer knows has the id None.

    Each merged id comes with those of this user's events that were sent under it. What that id has done
    since is not shown, for it may be someone else's.
    """
    stored = settings.stored_id(user_id)
    packed, packed_account = store.shards.user(stored)
    if packed is None:
        return None
    profile, account = Profiles.unpack_whole([packed]), Account.unpack(packed_account)
    records, kinds = profile.records, _kind_names(settings)
    keys = store.lists.keys_of_user(stored)
    lists = {
        store.keys.read_list_key(key)[0]: {"items": cached.items, "scores": cached.scores, "at": cached.at}
        for key, cached in zip(keys, store.lists.read(keys), strict=True)
        if cached
    }
    merged = [
        {
            "stored_as": alias,
            "variant": settings.experiment.variant_of(alias),
            "interests": None,
            "list": None,
        }
        | _activity(settings, records[records["origin"] == origin_of(alias)], name_of)
        for alias in account.aliases
    ]
    return {
        "user_id": user_id,
        "stored_as": stored,
        "updated_at": int(profile.headers["written"][0]) / 1e6,
        "variant": settings.experiment.variant_of(stored),
        "interests": account.interests and msgspec.structs.asdict(account.interests),
        "attributes": account.attributes,
        **_activity(settings, records, name_of),
        "retractions": [
            {"item_id": rule.item and name_of(rule.item), "event": kinds.get(rule.kind)}
            | {"since": rule.since / 1000 or None, "until": rule.until / 1000}
            for rule in account.rules
        ],
        "list": lists.pop(PERSONAL, None),
        "feeds": lists,
        "merged": merged,
    }


def _kind_names(settings: Settings) -> dict[int | None, str]:
    return {kind_of(name): name for name in settings.signals.weights}


def _activity(settings: Settings, records: np.ndarray, name_of: NameOf) -> dict[str, Any]:
    names, kinds = {key: name_of(key) for key in set(records["item"].tolist())}, _kind_names(settings)
    columns = [records[name].tolist() for name in ("item", "kind", "value", "quantity", "flags")]
    events = [
        {"item_id": names[key], "event": kinds.get(kind), "timestamp": time}
        | _measure(settings, kind, value / VALUE_STEPS)
        | ({"quantity": _quantity(quantity)} if quantity else {})
        | ({"bot": True} if flags & BOT else {})
        for key, kind, value, quantity, flags, time in zip(*columns, times_of(records).tolist(), strict=True)
    ]
    undone = records["flags"] & UNDONE != 0
    items = digest(records[~undone], SignalTable.of(settings.signals))
    return {
        "events": list(compress(events, ~undone)),
        "undone_events": list(compress(events, undone)),
        "items": [
            {"item_id": names[key], "strength": round(strength, 4)}
            for key, strength in zip(items["item"].tolist(), items["strength"].tolist(), strict=True)
        ],
    }


def _quantity(steps: int) -> float:
    """The whole number that is stored as these steps, if there is one."""
    amount = 2 ** (steps / QUANTITY_STEPS) - 1
    whole = round(amount)
    return whole if round(QUANTITY_STEPS * math.log2(1 + whole)) == steps else round(amount, 2)


def _measure(settings: Settings, kind: int, share: float) -> dict[str, float]:
    if kind == WATCH:
        return {"watch_ratio": round(share, 2)}
    if kind == DWELL:
        return {"dwell_seconds": round(DWELL_HALF_SECONDS * share / max(1 - share, 0.5 / VALUE_STEPS), 1)}
    if kind == RATING:
        low, high = settings.signals.rating_min, settings.signals.rating_max
        return {"rating": round(low + share * (high - low), 2)}
    return {}
