"""Put events into profiles: drop duplicates, flag, trim, and describe the change to the shared counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.signals.bots import BOT_SECONDS, ends_like_a_bot, is_minor, millis
from stream_rec.signals.deltas import HIT, LINK, NEW_FAN, fill_hit
from stream_rec.signals.pairs import append_difference, sequence_of
from stream_rec.signals.records import (
    BOT,
    FIRST,
    IMPRESSION,
    MAX_MINOR_RECORDS,
    MAX_RECORDS,
    RECORD,
    REPLACED,
    VALUE_STEPS,
    WATCH,
    Int,
    Profiles,
)
from stream_rec.signals.weights import COMPLETE_SHARE, SignalTable, weight_of

# What became of an event, as bits; 0 is a duplicate.
APPLIED = 1
OPENED = 2  # the first positive event of a viewing
COMPLETED = 4  # the first report of a viewing that reaches COMPLETE_SHARE
DISCOVERED = 8  # the user's first positive event on the item
FLAGGED = 16  # from a bot

_SLICE = 256  # events of one user between trims, which bounds the work of each


@dataclass(frozen=True)
class Merged:
    profiles: Profiles
    outcomes: np.ndarray  # uint8, one an event
    hits: np.ndarray  # HIT, one an event, with no voter yet; gain and flags are 0 where nothing changed
    chain: np.ndarray  # LINK, user after user
    chain_starts: np.ndarray  # user u has chain[chain_starts[u]:chain_starts[u + 1]]


def merge(
    profiles: Profiles, owners: np.ndarray, events: np.ndarray, table: SignalTable, now: float
) -> Merged:
    """Add `events[e]` (RECORD) to the profile `owners[e]` (int64). `profiles` is left as it was.

    Profiles and the summed deltas do not depend on how events are batched or in what order they come,
    except that events of one user in the same millisecond keep their order of arrival.
    """
    order = np.argsort(owners, kind="stable")
    bounds = np.searchsorted(owners[order], np.arange(len(profiles) + 1))
    headers = profiles.headers.copy()
    changed = bounds[1:] > bounds[:-1]
    longest = int(
        (np.diff(profiles.starts) + np.minimum(np.diff(bounds), MAX_RECORDS + _SLICE)).max(initial=0)
    )
    records, starts, outcomes, *deltas = _merge(
        headers, profiles.records, profiles.starts, events, order, bounds, longest, table
    )
    headers["written"][changed] = np.maximum(headers["written"][changed] + 1, int(now * 1e6))
    return Merged(Profiles(headers, records, starts), outcomes, *deltas)


@kernel
def _same_viewing(a: Any, b: Any, table: SignalTable) -> bool:
    return a["item"] == b["item"] and abs(millis(a) - millis(b)) <= table.viewing_seconds * 1000


@kernel
def _replaces(a: Any, b: Any, table: SignalTable) -> bool:
    if a["kind"] != WATCH or b["kind"] != WATCH or not _same_viewing(a, b, table):
        return False
    return (a["value"], millis(a), a["fingerprint"]) > (b["value"], millis(b), b["fingerprint"])


@kernel
def _is_known(header: Any, records: np.ndarray, event: Any, table: SignalTable) -> bool:
    """Whether the event is in the profile, or so old that it may have been and is gone."""
    if millis(event) <= header["horizon"]:
        return True
    for at in range(len(records)):
        if (
            records[at]["fingerprint"] == event["fingerprint"]
            and records[at]["fingerprint_high"] == event["fingerprint_high"]
        ):
            return True
    if event["second"] < header["minor_horizon"]:
        for at in range(len(records)):
            if _replaces(records[at], event, table):
                return True
        return event["kind"] == IMPRESSION
    return False


@kernel
def _insert(
    header: Any, records: np.ndarray, event: Any, hit: Any, following: np.ndarray, table: SignalTable
) -> int:
    """Put the event in its place in `records`, whose last entry is spare. Returns its outcome."""
    at = len(records) - 1
    while at > 0 and millis(records[at - 1]) > millis(event):
        records[at] = records[at - 1]
        at -= 1
    records[at] = event
    new = records[at]
    new["flags"] = 0
    if ends_like_a_bot(records[: at + 1], table):
        header["bot_until"] = max(np.int64(header["bot_until"]), new["second"] + BOT_SECONDS)
        new["flags"] = BOT
    elif header["bot_until"] - BOT_SECONDS <= new["second"] < header["bot_until"]:
        new["flags"] = BOT

    other = fill_hit(hit, records, at, following, table)
    outcome = APPLIED | (FLAGGED if new["flags"] else 0) | (DISCOVERED if hit["flags"] & NEW_FAN else 0)
    outcome |= OPENED if weight_of(new, table.weights) > 0 else 0
    complete = round(COMPLETE_SHARE * VALUE_STEPS)
    outcome |= COMPLETED if new["kind"] == WATCH and new["value"] >= complete else 0
    paired = False
    while other >= 0:
        record = records[other]
        positive = weight_of(record, table.weights) > 0
        record["flags"] &= ~FIRST
        if positive and not paired and not record["flags"] & BOT:
            record["flags"] |= FIRST
            paired = True
        if other != at and _same_viewing(record, new, table):
            outcome &= ~OPENED if positive else -1
            outcome &= ~COMPLETED if record["kind"] == WATCH and record["value"] >= complete else -1
            record["flags"] |= REPLACED if _replaces(new, record, table) else 0
            new["flags"] |= REPLACED if _replaces(record, new, table) else 0
        other = following[other]
    return outcome


@kernel
def _trim(header: Any, records: np.ndarray) -> int:
    """Drop the oldest minor records, then the oldest of all, down to their caps. Returns the length."""
    if len(records) <= MAX_MINOR_RECORDS:
        return len(records)
    minors = 0
    for at in range(len(records) - 1, -1, -1):
        minors += is_minor(records[at]) and not records[at]["flags"] & FIRST
        if minors == MAX_MINOR_RECORDS:
            header["minor_horizon"] = max(header["minor_horizon"], records[at]["second"])
            break
    kept = 0
    for at in range(len(records)):
        record = records[at]
        # A replaced report that is FIRST stays: it holds the item's place among the user's pairs.
        if not is_minor(record) or record["flags"] & FIRST or record["second"] >= header["minor_horizon"]:
            records[kept] = record
            kept += 1
    excess = kept - MAX_RECORDS
    if excess <= 0:
        return kept
    # Events that share the newest time may still be arriving, so the horizon stays short of it.
    header["horizon"] = max(
        header["horizon"], min(millis(records[excess - 1]), millis(records[kept - 1]) - 1)
    )
    for at in range(MAX_RECORDS):
        records[at] = records[at + excess]
    return MAX_RECORDS


@kernel
def _merge(
    headers: np.ndarray,
    records: np.ndarray,
    starts: np.ndarray,
    events: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    longest: int,
    table: SignalTable,
) -> tuple[np.ndarray, ...]:
    merged = np.empty(len(records) + len(events), RECORD)
    merged_starts, chain_starts = np.zeros(len(starts), np.int64), np.zeros(len(starts), np.int64)
    outcomes, hits = np.zeros(len(events), np.uint8), np.zeros(len(events), HIT)
    chain = np.empty(2 * len(events), LINK)
    end: Int = np.int64(0)
    old, new, following = np.empty(longest, LINK), np.empty(longest, LINK), np.empty(longest, np.int32)
    for user in range(len(headers)):
        header, work = headers[user], merged[merged_starts[user] :]
        length = starts[user + 1] - starts[user]
        for at in range(length):
            work[at] = records[starts[user] + at]
        for begin in range(bounds[user], bounds[user + 1], _SLICE):
            old_length = sequence_of(work[:length], old)
            for e in order[begin : min(begin + _SLICE, bounds[user + 1])]:
                if not _is_known(header, work[:length], events[e], table):
                    length += 1
                    outcomes[e] = _insert(header, work[:length], events[e], hits[e], following, table)
            chain, end = append_difference(
                old[:old_length], new[: sequence_of(work[:length], new)], chain, end
            )
            length = _trim(header, work[:length])
        merged_starts[user + 1], chain_starts[user + 1] = merged_starts[user] + length, end
    return merged[: merged_starts[-1]], merged_starts, outcomes, hits, chain[:end], chain_starts
