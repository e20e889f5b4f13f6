"""The one way in which profiles change: events go in, or are taken out, and the deltas follow from it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.schema.profiles import BOT, GONE, TOUCHED
from stream_rec.signals.bots import flag_bots, may_be_a_bot
from stream_rec.signals.deltas import WINDOW, SplitDeltas, Tally, add_difference, add_tick, grown, new_tally
from stream_rec.signals.records import (
    HEADER,
    IMPRESSION,
    MAX_MINOR_RECORDS,
    MAX_RECORDS,
    RECORD,
    VALUE_STEPS,
    WATCH,
    Int,
    Profiles,
    millis,
    same_event,
)
from stream_rec.signals.upkeep import Links, flag_item, link_touched, replaces, same_viewing, trim
from stream_rec.signals.votes import cast_vote, note_newcomers
from stream_rec.signals.weights import COMPLETE_SHARE, SignalTable, weight_of

# What became of an event, as bits; 0 is a duplicate.
APPLIED = 1
OPENED = 2  # the first positive event of a viewing
COMPLETED = 4  # the first report of a viewing that reaches COMPLETE_SHARE
DISCOVERED = 8  # the user's first positive event on the item
FLAGGED = 16  # from a bot

_SLICE = 256  # events of one user between trims, which bounds the work of each
_COMPLETE = round(COMPLETE_SHARE * VALUE_STEPS)


@dataclass(frozen=True)
class Merged:
    profiles: Profiles
    changed: np.ndarray  # bool, one a user
    outcomes: np.ndarray  # uint8, one an event
    deltas: SplitDeltas  # one entry a user


class _Events(NamedTuple):
    """User u is given `records[order[bounds[u]:bounds[u + 1]]]`. `outcomes` is filled in, one a record."""

    records: np.ndarray
    order: np.ndarray
    bounds: np.ndarray
    outcomes: np.ndarray


class _Scratch(NamedTuple):
    """Each has an entry for each record of the user at hand."""

    event_at: np.ndarray  # int32: the event that was just put here, or -1
    old_votes: np.ndarray
    new_votes: np.ndarray
    acts: np.ndarray  # int64, for `flag_bots`
    links: Links


class _Packed(NamedTuple):
    """The arrays of a `Profiles`."""

    headers: np.ndarray
    records: np.ndarray
    starts: np.ndarray


class _Result(NamedTuple):
    """Filled in user by user."""

    profiles: _Packed
    changed: np.ndarray
    ends: np.ndarray  # as in `SplitDeltas`


def merge(profiles: Profiles, owners: np.ndarray, events: np.ndarray, table: SignalTable) -> Merged:
    """Add `events[e]` (RECORD) to the profile `owners[e]` (int64). `profiles` is left as it was.

    Records of `profiles` that are flagged TOUCHED are judged again, and those flagged GONE too are taken out.
    Profiles and the summed deltas depend only on the events that remain, and not on how those were batched
    or in what order they came, except that a user's events in one millisecond keep their order of arrival.
    """
    order = owners.argsort(kind="stable")
    bounds, starts = owners[order].searchsorted(np.arange(len(profiles) + 1)), profiles.starts
    given = _Events(events, order, bounds, np.zeros(len(events), np.uint8))
    lengths = starts[1:] - starts[:-1] + np.minimum(bounds[1:] - bounds[:-1], MAX_RECORDS + _SLICE)
    longest = int(lengths.max(initial=0))
    event_at, votes, acts = (
        np.empty(longest, np.int32),
        np.empty((2, longest), np.uint16),
        np.empty(longest, np.int64),
    )
    scratch = _Scratch(event_at, votes[0], votes[1], acts, Links.of(longest))
    old = _Packed(profiles.headers, profiles.records, profiles.starts)
    headers, records, starts, changed, *deltas = _merge(old, given, scratch, table)
    return Merged(Profiles(headers, records, starts), changed, given.outcomes, SplitDeltas(*deltas))


def revise(profiles: Profiles, flags: np.ndarray | int, table: SignalTable) -> Merged:
    """`merge` with no events, after adding these flags to the records: TOUCHED, `GONE | TOUCHED` or 0."""
    records = profiles.records.copy()
    records["flags"] |= np.asarray(flags, np.uint8)
    return merge(
        Profiles(profiles.headers, records, profiles.starts), np.zeros(0, np.int64), records[:0], table
    )


def remove(profiles: Profiles, unwanted: np.ndarray, table: SignalTable) -> Merged:
    """Take out the records that are flagged in `unwanted`."""
    return revise(profiles, unwanted * (GONE | TOUCHED), table)


@kernel
def _merge(old: _Packed, events: _Events, scratch: _Scratch, table: SignalTable) -> tuple[np.ndarray, ...]:
    """The fields of the new `Profiles`, `Merged.changed`, and the fields of `SplitDeltas`."""
    users, room = len(old.headers), len(old.records) + len(events.order)
    new = _Packed(np.empty(users, HEADER), np.empty(room, RECORD), np.zeros(users + 1, np.int64))
    result = _Result(new, np.zeros(users, np.bool_), np.zeros((users + 1, 2), np.int64))
    # An event that follows its user's others gives one hit and up to 1 + WINDOW links.
    tally = new_tally(np.int64(min(room, (1 + WINDOW) * len(events.order) // 2) + 4 * WINDOW))
    user = _merge_from(np.int64(0), old, events, result, tally, scratch, table)
    while user < users:
        tally = grown(tally)
        user = _merge_from(user, old, events, result, tally, scratch, table)
    hits, chain = tally.hits[: tally.used[0]], tally.chain[: tally.used[1]]
    return new.headers, new.records[: new.starts[-1]], new.starts, result.changed, hits, chain, result.ends


@kernel(allocates=False)
def _merge_from(
    first: Int,
    old: _Packed,
    events: _Events,
    result: _Result,
    tally: Tally,
    scratch: _Scratch,
    table: SignalTable,
) -> Int:
    """Merge users from `first` on. Returns the first for whom the tally had no room, or else their number."""
    new, changed, ends = result
    tally.used[0], tally.used[1] = ends[first, 0], ends[first, 1]
    for user in range(first, len(old.headers)):
        new.headers[user] = old.headers[user]
        header, work = new.headers[user], new.records[new.starts[user] :]
        length, flags = old.starts[user + 1] - old.starts[user], 0
        for at in range(length):
            work[at], scratch.event_at[at] = old.records[old.starts[user] + at], -1
            flags |= work[at]["flags"]
        touched, begin, end = flags & TOUCHED != 0, events.bounds[user], events.bounds[user + 1]
        while touched or begin < end:
            for event in events.order[begin : min(begin + _SLICE, end)]:
                record, known = events.records[event], work[:length]
                twin = _twin_of(known, record)
                if twin < 0 and not _was_dropped(header, known, record, table):
                    events.outcomes[event] = _outcome(known, record, table)
                    length += 1
                    _insert(work[:length], record, event, scratch.event_at)
                    touched = True
                elif twin >= 0 and known[twin]["origin"] < record["origin"]:
                    known[twin]["origin"], changed[user] = record["origin"], True
            if touched:
                length, changed[user] = (
                    _settle(header, work[:length], events.outcomes, tally, scratch, table),
                    True,
                )
                if length < 0:
                    return user
            touched, begin = False, begin + _SLICE
        new.starts[user + 1] = new.starts[user] + length
        ends[user + 1, 0], ends[user + 1, 1] = tally.used[0], tally.used[1]
    return len(old.headers)


@kernel
def _twin_of(records: np.ndarray, event: Any) -> int:
    """The position of the record with this event's fingerprint, or -1."""
    for at in range(len(records)):
        if same_event(records[at], event):
            return at
    return -1


@kernel
def _was_dropped(header: Any, records: np.ndarray, event: Any, table: SignalTable) -> bool:
    """Whether the event is so old that it may have been in the profile, and was erased or trimmed."""
    if event["kind"] == IMPRESSION and event["second"] < header["shown_horizon"]:
        return True
    if event["second"] < header["report_horizon"]:
        for at in range(len(records)):
            if replaces(records[at], event, table):
                return True
    return millis(event) <= header["horizon"]


@kernel
def _outcome(records: np.ndarray, event: Any, table: SignalTable) -> int:
    """The bits of a new event, but for FLAGGED, given the user's other records."""
    outcome = APPLIED | (OPENED | DISCOVERED if weight_of(event, table.weights) > 0 else 0)
    if event["kind"] == WATCH and event["value"] >= _COMPLETE:
        outcome |= COMPLETED
    for at in range(len(records)):
        record = records[at]
        if record["item"] == event["item"]:
            together = same_viewing(record, event, table)
            if weight_of(record, table.weights) > 0:
                outcome &= ~(DISCOVERED | (OPENED if together else 0))
            if together and record["kind"] == WATCH and record["value"] >= _COMPLETE:
                outcome &= ~COMPLETED
    return outcome


@kernel
def _insert(records: np.ndarray, record: Any, event: int, event_at: np.ndarray) -> None:
    """Put a record in its place in `records`, whose last entry is spare, and note its event there."""
    at = len(records) - 1
    while at > 0 and millis(records[at - 1]) > millis(record):
        records[at], event_at[at] = records[at - 1], event_at[at - 1]
        at -= 1
    records[at], event_at[at] = record, event
    records[at]["flags"], records[at]["vote"] = TOUCHED, 0


@kernel(inline="always")
def _settle(
    header: Any,
    records: np.ndarray,
    outcomes: np.ndarray,
    tally: Tally,
    scratch: _Scratch,
    table: SignalTable,
) -> int:
    """Bring one user's flags and votes up to date with the TOUCHED records, and close up those that are GONE.

    Adds the deltas to the tally, and FLAGGED to `outcomes`. Returns the number of records left, or -1 if
    the tally had no room.
    """
    links = scratch.links
    items = link_touched(records, links)
    for number in range(items):
        flag_item(records, links.firsts[number], links.following, table)
    if may_be_a_bot(header, len(records), table) or len(records) > MAX_MINOR_RECORDS:
        flag_bots(header, records, scratch.acts, table)
        trim(header, records)
        items = link_touched(records, links)

    old, new = scratch.old_votes[: len(records)], scratch.new_votes[: len(records)]
    for at in range(len(records)):
        old[at] = new[at] = records[at]["vote"]
    begin: Int = np.int64(len(records))
    for number in range(items):
        begin = min(begin, cast_vote(records, links.firsts[number], links.following, new, table))
    note_newcomers(records, new, begin)
    if not add_difference(tally, records, old, new, begin):
        return -1

    kept, latest = 0, -1
    for at in range(len(records)):
        record = records[at]
        is_new = scratch.event_at[at] >= 0
        if is_new and record["flags"] & BOT:
            outcomes[scratch.event_at[at]] = outcomes[scratch.event_at[at]] & ~DISCOVERED | FLAGGED
        scratch.event_at[at] = -1
        if not record["flags"] & GONE:
            record["flags"] &= ~TOUCHED
            record["vote"] = new[at]
            records[kept] = record
            kept, latest = kept + 1, kept if is_new else latest
    if latest >= 0 and not records[latest]["vote"]:
        add_tick(tally, records[latest])
    return kept
