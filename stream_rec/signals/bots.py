"""Rates and patterns that are not human. They are judged on event time, so a replay flags the same events."""

from typing import Any

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.signals.records import IMPRESSION, REPLACED, WATCH, Int
from stream_rec.signals.weights import SignalTable

BOT_SECONDS = 24 * 3600  # how long a user stays flagged
_EVEN_GAP_MILLIS = 10_000


@kernel
def millis(record: Any) -> int:
    return np.int64(record["second"]) * 1000 + record["milli"]


@kernel
def is_minor(record: Any) -> bool:
    """Impressions and replaced progress reports come from the app, not from the user's own acts."""
    return record["kind"] == IMPRESSION or record["flags"] & REPLACED != 0


@kernel
def _too_many(records: np.ndarray, limit: int, seconds: Int) -> bool:
    since = millis(records[-1]) - seconds * 1000
    if len(records) <= limit or millis(records[-1 - limit]) <= since:
        return False
    count = 0
    for at in range(len(records) - 1, -1, -1):
        if count > limit or millis(records[at]) <= since:
            break
        count += not is_minor(records[at])
    return count > limit


@kernel
def _too_even(records: np.ndarray, length: int) -> bool:
    if len(records) < length:
        return False
    gap = millis(records[-1]) - millis(records[-2])
    if not 0 < gap <= _EVEN_GAP_MILLIS:
        return False
    for at in range(len(records) - 1, len(records) - length, -1):
        timed_by_the_app = records[at]["kind"] in (WATCH, IMPRESSION)
        if timed_by_the_app or abs(millis(records[at]) - millis(records[at - 1]) - gap) > gap // 20:
            return False
    return True


@kernel
def ends_like_a_bot(records: np.ndarray, table: SignalTable) -> bool:
    """Whether one user's records, up to the latest, came too fast or too evenly."""
    return (
        _too_many(records, table.bot_per_minute, np.int64(60))
        or _too_many(records, table.bot_per_hour, np.int64(3600))
        or _too_even(records, table.bot_even)
    )
