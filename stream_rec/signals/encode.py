"""From validated events to profile records."""

from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.ids import item_key, item_keys
from stream_rec.schema.events import MAX_FUTURE_SECONDS, EventBatch
from stream_rec.signals.records import LEAD_SECONDS, QUANTITY_STEPS, RECORD, VALUE_STEPS


class _Columns(NamedTuple):
    """Those of an `EventBatch`, with each event's time of arrival and the key of its list."""

    kinds: np.ndarray
    times: np.ndarray
    arrivals: np.ndarray
    values: np.ndarray
    quantities: np.ndarray
    id_hashes: np.ndarray
    lists: np.ndarray


def arrivals_of(times: np.ndarray, produced: np.ndarray, now: float) -> np.ndarray:
    """When events with these stated times arrived, given their Kafka records' times. All in epoch seconds.

    A record's time serves where it can, since a rebuild finds it unchanged. Producers set it too, though,
    so it does not if it is in the future, or so long before the event that it must mean something else.
    """
    return np.where(produced < times - MAX_FUTURE_SECONDS, now, np.minimum(produced, now))


def to_records(batch: EventBatch, arrivals: np.ndarray | float) -> np.ndarray:
    """One RECORD an event, timed no later than its arrival.

    Its fingerprint is of the event's id or, with none, of its other fields as they were stated.
    """
    records, lists = np.zeros(len(batch), RECORD), np.zeros(len(batch), np.uint64)
    records["item"] = np.fromiter(item_keys(batch.items), np.uint64, len(batch))
    if any(batch.list_ids):
        lists[:] = [item_key(list_id) if list_id else 0 for list_id in batch.list_ids]
    arrived = np.full(len(batch), arrivals, np.float64)
    columns = _Columns(
        batch.kinds, batch.times, arrived, batch.values, batch.quantities, batch.id_hashes, lists
    )
    _fill(records, columns)
    return records


@kernel
def _fill(records: np.ndarray, events: _Columns) -> None:
    """Set all that follows from the columns in `records`, which have their items already."""
    for at in range(len(records)):
        record, stated = records[at], np.int64(np.rint(events.times[at] * 1e6))
        millis = min(stated, np.int64(np.rint(events.arrivals[at] * 1e6))) // 1000
        record["kind"], record["second"], record["milli"] = events.kinds[at], millis // 1000, millis % 1000
        record["lead"] = min(np.ceil((stated // 1000 - millis) / (LEAD_SECONDS * 1000)), 255)
        record["value"] = np.rint(events.values[at] * VALUE_STEPS)
        if events.quantities[at] > 0:
            record["quantity"] = min(
                max(np.rint(QUANTITY_STEPS * np.log2(1 + events.quantities[at])), 1), 255
            )
        fingerprint = events.id_hashes[at]
        if not fingerprint:
            fingerprint = _stir(_stir(record["item"], stated), events.kinds[at])
            fingerprint = _stir(_stir(fingerprint, np.rint(events.values[at] * 1e9)), events.lists[at])
        record["fingerprint"] = fingerprint >> np.uint64(32)
        record["fingerprint_high"] = fingerprint >> np.uint64(16) & np.uint64(0xFFFF)


@kernel(inline="always")
def _stir(state: np.uint64, value: float) -> np.uint64:
    mixed = (state ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> np.uint64(29))
