"""Rates and patterns that are not human. They are judged on event time, so a replay flags the same events."""

from typing import Any

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.schema.profiles import BOT, BURST, GONE, REPLACED, TOUCHED
from stream_rec.signals.records import DWELL, IMPRESSION, MAX_RECORDS, RATING, WATCH, Profiles, millis
from stream_rec.signals.weights import SignalTable

BOT_SECONDS = 24 * 3600  # how long a user stays flagged
# Events this close are one act, such as an order. So are ratings this close, which can only be an upload.
_ONE_ACT_MILLIS, _UPLOAD_MILLIS = 2, 250
_EVEN_GAP_MILLIS = 10_000


def by_bots(history: Profiles) -> np.ndarray:
    """Flags what no fit may learn from: the records made as a bot, and all of a user who still is one."""
    records = history.records
    flags = records["flags"] & BOT != 0
    if flags.any():
        flags |= np.repeat(bots_until(history) > records["second"].max(), np.diff(history.starts))
    return flags


def bots_until(history: Profiles) -> np.ndarray:
    """For each user, the second (int64) up to which the bursts among these records flag them, or 0."""
    until, bursts = np.zeros(len(history), np.int64), np.flatnonzero(history.records["flags"] & BURST)
    users = np.searchsorted(history.starts, bursts, side="right") - 1
    np.maximum.at(until, users, history.records["second"][bursts].astype(np.int64) + BOT_SECONDS)
    return until


def without_bots(history: Profiles) -> Profiles:
    return history.only(~flags) if (flags := by_bots(history)).any() else history


@kernel(inline="always")
def may_be_a_bot(header: Any, length: int, table: SignalTable) -> bool:
    """False if `flag_bots` would change nothing in a profile of this many records."""
    return header["bot_until"] > 0 or length >= min(table.bot_even, table.bot_per_minute, table.bot_per_hour)


@kernel
def flag_bots(header: Any, records: np.ndarray, acts: np.ndarray, table: SignalTable) -> None:
    """Set BURST and BOT on one user's records, and the header's `bot_until`. Flags TOUCHED what changes.

    Impressions and replaced progress reports come from the app, and are not the user's acts. Nor is a run
    of evenly spaced events suspect if it is of progress reports, or stays on one item: that is a heartbeat.
    `acts` (int64) is room for the time of each act, in ms.
    """
    count = remaining = 0
    even, gap, item, until = 1, 0, np.uint64(0), 0
    if header["horizon"] > 0:
        for at in range(len(records)):
            remaining += not records[at]["flags"] & GONE
    # What flagged the first records of a trimmed profile may be gone, so those keep their flags.
    unjudged = remaining >= MAX_RECORDS
    for at in range(len(records)):
        record = records[at]
        was, now, burst = record["flags"], millis(record), False
        if was & GONE:
            continue
        own = record["kind"] != IMPRESSION and not was & REPLACED
        apart = _UPLOAD_MILLIS if record["kind"] == RATING else _ONE_ACT_MILLIS
        if own and (count == 0 or now - acts[count - 1] >= apart):
            step = now - acts[count - 1] if count else _EVEN_GAP_MILLIS + 1
            if step > _EVEN_GAP_MILLIS or record["item"] == item or record["kind"] in (WATCH, DWELL):
                even = 1
            elif even > 1 and abs(step - gap) <= gap // 20:
                even += 1
            else:
                even, gap = 2, step
            burst = (
                even >= table.bot_even
                or (count >= table.bot_per_minute and now - acts[count - table.bot_per_minute] < 60_000)
                or (count >= table.bot_per_hour and now - acts[count - table.bot_per_hour] < 3_600_000)
            )
            acts[count], item = now, record["item"]
            count += 1
        if burst or (unjudged and was & BURST and count <= table.bot_per_hour):
            burst, until = True, record["second"] + BOT_SECONDS
        bot = record["second"] < until or (unjudged and until == 0 and was & BOT != 0)
        record["flags"] = was & ~(BOT | BURST) | (BOT if bot else 0) | (BURST if burst else 0)
        if (was & BOT != 0) != bot:
            record["flags"] |= TOUCHED
    header["bot_until"] = until
