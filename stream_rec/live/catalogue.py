"""Changes to the stored catalogue, and reading it back."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from stream_rec.schema.events import BadRecord, Rejection
from stream_rec.schema.items import Item, ItemChange
from stream_rec.store import Store
from stream_rec.store.ledger import Commit, View

_decode = msgspec.msgpack.Decoder(Item).decode
_CLOCK_SKEW_SECONDS = 86400


def read_items(store: Store, item_ids: Sequence[str]) -> list[Item | None]:
    return [_decode(packed) if packed else None for packed in store.catalogue.read(item_ids)]


def scan_items(store: Store) -> Iterator[list[Item]]:
    for page in store.catalogue.scan():
        yield [_decode(packed) for packed in page.values()]


def write_items(
    store: Store, view: View, changes: Mapping[int, ItemChange], times: Sequence[float], capacity: int
) -> tuple[Commit, list[Rejection]]:
    """The commit that makes these changes, given by position, and those that are past a limit.

    `times` has each position's time in Kafka, which a rebuild finds again: a new entry is `first_seen` then.
    A full catalogue first drops the entries that were deleted or expired the longest ago.
    """
    now = time.time()
    item_ids = list(dict.fromkeys(change.item_id for change in changes.values()))
    old = dict(zip(item_ids, read_items(store, item_ids), strict=True))
    added = [item_id for item_id, item in old.items() if item is None]
    excess = min(store.catalogue.size() + len(added) - capacity, len(added)) if added else 0
    gone = store.catalogue.longest_gone(excess + len(old), now) if excess > 0 else []
    purged = [item_id for item_id in gone if item_id not in old][:excess]
    refused = set(added[len(added) - (excess - len(purged)) :]) if excess > len(purged) else set()

    new: dict[str, Item] = {}
    rejections = []
    for position, change in changes.items():
        if change.item_id in refused:
            reason = (
                f"the catalogue has its limits.max_items of {capacity:,} entries: delete some or raise it"
            )
            rejections.append(Rejection(position, "catalogue_full", reason))
            continue
        before = new.get(change.item_id, old[change.item_id])
        try:
            entry = change.applied_to(before)
        except BadRecord as error:
            rejections.append(Rejection.of(position, error))
            continue
        if not entry.deleted and (before is None or before.deleted):
            entry = msgspec.structs.replace(
                entry, first_seen=times[position] if 0 < times[position] < now else now
            )
        new[change.item_id] = entry
    new = {item_id: item for item_id, item in new.items() if item != old[item_id]}
    blocks = {
        item_id: now - _CLOCK_SKEW_SECONDS if item.deleted else item.blocked_from
        for item_id, item in new.items()
        if item.deleted
        or (item.published_at or 0) > now
        or item.blocked_from != (was.blocked_from if (was := old[item_id]) else math.inf)
    }
    packed = {item_id: msgspec.msgpack.encode(item) for item_id, item in new.items()}
    commit = store.catalogue.stage(view, packed, blocks, purged)
    commit.count(view.keys.counters, {"items_applied": len(changes) - len(rejections)})
    return commit, rejections
