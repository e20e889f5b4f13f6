"""Kafka records for tests."""

import json

from aiokafka.record.default_records import DefaultRecordBatchBuilder

START = 1_700_000_000


def clicks(count, first=0, users=50):
    """Distinct (key, value) events, a minute apart. Ranges of numbers that do not overlap share no event."""
    events = (
        {"user_id": f"u{n % users}", "item_id": f"i{n % 997}", "event": "click", "timestamp": START + 60 * n}
        for n in range(first, first + count)
    )
    return [(event["user_id"].encode(), json.dumps(event).encode()) for event in events]


def batch_of(*values, producer=-1, sequence=-1, millis=1000):
    """A record batch as it is on the wire, from an idempotent producer if one is named."""
    builder = DefaultRecordBatchBuilder(2, 0, 0, producer, -1 if producer < 0 else 0, sequence, 2**23)
    for offset, value in enumerate(values):
        builder.append(offset, millis, None, value, [])
    return bytes(builder.build())


def outcomes(store):
    """The totals of events by outcome, without those that are zero."""
    counters = store.counters()
    return {name: counters[name] for name in ("applied", "duplicate", "rejected", "lost") if counters[name]}
