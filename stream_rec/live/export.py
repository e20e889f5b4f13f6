"""All that is held on one user, as plain values."""

from collections.abc import Callable
from typing import Any

import msgspec

from stream_rec.live.users import Users
from stream_rec.schema.events import DWELL_HALF_SECONDS
from stream_rec.settings import Settings
from stream_rec.settings.events import kind_of
from stream_rec.signals.records import BOT, DWELL, RATING, VALUE_STEPS, WATCH, times_of
from stream_rec.signals.weights import SignalTable, digest
from stream_rec.store import Store


def export_user(
    settings: Settings, store: Store, user_id: str, name_of: Callable[[int], str | None]
) -> dict[str, Any] | None:
    """None if nothing is held. An item that `name_of` no longer knows has the id None."""
    stored, users = settings.stored_id(user_id), Users(settings, store)
    held = _held(settings, store, users, stored, name_of)
    if held is None:
        return None
    merged = (_held(settings, store, users, alias, name_of) for alias in users.read(stored)[1].aliases)
    return {"user_id": user_id, **held, "merged": [profile for profile in merged if profile]}


def _held(
    settings: Settings, store: Store, users: Users, stored: str, name_of: Callable[[int], str | None]
) -> dict[str, Any] | None:
    profile, account = users.read(stored)
    written = int(profile.headers["written"][0])
    if not written:
        return None
    records = profile.records
    items = digest(records, SignalTable.of(settings.signals))
    names = {key: name_of(key) for key in items["item"].tolist()}
    kinds = {kind_of(name): name for name in settings.signals.weights}
    columns = [records[name].tolist() for name in ("item", "kind", "value", "flags")]
    events = [
        {"item_id": names[key], "event": kinds.get(kind), "timestamp": time}
        | _measure(settings, kind, value / VALUE_STEPS)
        | ({"bot": True} if flags & BOT else {})
        for key, kind, value, flags, time in zip(*columns, times_of(records).tolist(), strict=True)
    ]
    [cached] = store.lists.read([store.keys.user_prefix + stored])
    return {
        "stored_as": stored,
        "updated_at": written / 1e6,
        "variant": settings.experiment.variant_of(stored),
        "interests": account.interests and msgspec.structs.asdict(account.interests),
        "merged_into": account.merged_into,
        "events": events,
        "items": [
            {"item_id": names[key], "strength": round(strength, 4)}
            for key, strength in zip(items["item"].tolist(), items["strength"].tolist(), strict=True)
        ],
        "list": cached and {"items": cached.items, "scores": cached.scores, "at": cached.at},
    }


def _measure(settings: Settings, kind: int, share: float) -> dict[str, float]:
    if kind == WATCH:
        return {"watch_ratio": round(share, 2)}
    if kind == DWELL:
        return {"dwell_seconds": round(DWELL_HALF_SECONDS * share / max(1 - share, 0.5 / VALUE_STEPS), 1)}
    if kind == RATING:
        low, high = settings.signals.rating_min, settings.signals.rating_max
        return {"rating": round(low + share * (high - low), 2)}
    return {}
