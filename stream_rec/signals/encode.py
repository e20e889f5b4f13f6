"""From validated events to profile records."""

import numpy as np

from stream_rec.ids import item_key, item_keys
from stream_rec.schema.events import EventBatch
from stream_rec.signals.records import RECORD, VALUE_STEPS


def _stir(state: np.ndarray, column: np.ndarray) -> np.ndarray:
    state = (state ^ column.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return state ^ (state >> np.uint64(29))


def to_records(batch: EventBatch) -> np.ndarray:
    """One RECORD an event. Its fingerprint is of the event's id or, with none, of all its other fields."""
    records = np.zeros(len(batch), RECORD)
    micros = np.rint(batch.times * 1e6).astype(np.int64)
    records["item"] = np.fromiter(item_keys(batch.items), np.uint64, len(batch))
    records["kind"] = batch.kinds
    records["second"], records["milli"] = np.divmod(micros // 1000, 1000)
    records["value"] = np.rint(batch.values * VALUE_STEPS)

    lists = np.zeros(len(batch), np.uint64)
    if any(batch.list_ids):
        lists[:] = [item_key(list_id) if list_id else 0 for list_id in batch.list_ids]
    fingerprints = records["item"]
    for column in (micros, batch.kinds, np.rint(batch.values * 1e9), lists):
        fingerprints = _stir(fingerprints, column)
    fingerprints = np.where(batch.id_hashes != 0, batch.id_hashes, fingerprints)
    records["fingerprint"] = fingerprints >> np.uint64(32)
    records["fingerprint_high"] = fingerprints >> np.uint64(16) & np.uint64(0xFFFF)
    return records
