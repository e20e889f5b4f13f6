"""From validated events to profile records."""

import numpy as np

from stream_rec.ids import item_key, item_keys
from stream_rec.schema.events import MAX_FUTURE_SECONDS, EventBatch
from stream_rec.signals.records import LEAD_SECONDS, QUANTITY_STEPS, RECORD, VALUE_STEPS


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
    records = np.zeros(len(batch), RECORD)
    stated = np.rint(batch.times * 1e6).astype(np.int64)
    millis = np.minimum(stated, np.rint(arrivals * 1e6).astype(np.int64)) // 1000
    records["item"] = np.fromiter(item_keys(batch.items), np.uint64, len(batch))
    records["kind"] = batch.kinds
    records["second"], records["milli"] = np.divmod(millis, 1000)
    records["lead"] = np.minimum(np.ceil((stated // 1000 - millis) / (LEAD_SECONDS * 1000)), 255)
    records["value"] = np.rint(batch.values * VALUE_STEPS)
    if batch.quantities.any():
        steps = np.clip(np.rint(QUANTITY_STEPS * np.log2(1 + batch.quantities)), 1, 255)
        records["quantity"] = np.where(batch.quantities > 0, steps, 0)

    lists = np.zeros(len(batch), np.uint64)
    if any(batch.list_ids):
        lists[:] = [item_key(list_id) if list_id else 0 for list_id in batch.list_ids]
    fingerprints = records["item"]
    for column in (stated, batch.kinds, np.rint(batch.values * 1e9), lists):
        fingerprints = _stir(fingerprints, column)
    fingerprints = np.where(batch.id_hashes != 0, batch.id_hashes, fingerprints)
    records["fingerprint"] = fingerprints >> np.uint64(32)
    records["fingerprint_high"] = fingerprints >> np.uint64(16) & np.uint64(0xFFFF)
    return records


def _stir(state: np.ndarray, column: np.ndarray) -> np.ndarray:
    state = (state ^ column.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return state ^ (state >> np.uint64(29))
