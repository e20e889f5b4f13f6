"""What follows from a change to one user's records: which are undone or replaced, and which must go."""

from typing import Any, NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.schema.profiles import GONE, REPLACED, TOUCHED, UNDONE
from stream_rec.signals.records import DWELL, IMPRESSION, MAX_MINOR_RECORDS, MAX_RECORDS, WATCH, Int, millis
from stream_rec.signals.weights import SignalTable

_UNLINKED = -2  # in `following`: the item's first record is not known yet


@kernel
def same_viewing(a: Any, b: Any, table: SignalTable) -> bool:
    """Whether two records are on one item, and close enough in time."""
    return a["item"] == b["item"] and abs(millis(a) - millis(b)) <= table.viewing_seconds * 1000


@kernel
def replaces(a: Any, b: Any, table: SignalTable) -> bool:
    """Whether record `a` is a fuller or later progress report of the same viewing as record `b`."""
    if a["kind"] != b["kind"] or a["kind"] not in (WATCH, DWELL) or not same_viewing(a, b, table):
        return False
    return (a["value"], millis(a), a["fingerprint"]) > (b["value"], millis(b), b["fingerprint"])


class Links(NamedTuple):
    """Room for `link_touched` to work in, for profiles of up to some length."""

    following: np.ndarray  # int32, by record: the next record on the same item, or -1
    firsts: np.ndarray  # int64: the first record of each item
    places: np.ndarray  # int32: a hash table of positions in `firsts`

    @classmethod
    def of(cls, length: int) -> "Links":
        return cls(
            np.empty(length, np.int32), np.empty(length, np.int64), np.empty(8 * length + 16, np.int32)
        )


@kernel
def link_touched(records: np.ndarray, links: Links) -> int:
    """Link the records of each item that has a TOUCHED one. Returns how many of `links.firsts` that fills."""
    following, firsts, places = links
    touched = count = 0
    for at in range(len(records)):
        if records[at]["flags"] & TOUCHED:
            firsts[touched] = at
            touched += 1
    size = 16
    while size < 4 * touched:
        size *= 2
    for place in range(size):
        places[place] = -1
    for number in range(touched):
        place = _place_of(records[firsts[number]]["item"], records, links, size)
        if places[place] < 0:
            places[place], firsts[count] = count, firsts[number]
            count += 1
    for number in range(count):
        following[firsts[number]] = _UNLINKED
    for at in range(len(records) - 1, -1, -1):
        number = places[_place_of(records[at]["item"], records, links, size)]
        if number >= 0:
            later = firsts[number]
            following[at] = -1 if following[later] == _UNLINKED else later
            firsts[number] = at
    return count


@kernel(inline="always")
def _place_of(item: Any, records: np.ndarray, links: Links, size: int) -> Int:
    """Where the item is in the hash table, or would go. Keys are hashes already, so their low bits serve."""
    place = np.int64(item & np.uint64(size - 1))
    while links.places[place] >= 0 and records[links.firsts[links.places[place]]]["item"] != item:
        place = (place + 1) & (size - 1)
    return place


@kernel
def flag_item(records: np.ndarray, first: Int, following: np.ndarray, table: SignalTable) -> None:
    """Set UNDONE and REPLACED on one item's records, which run from `first` along `following` until -1.

    The first progress report is never replaced: it holds the item's place in the user's sequence.
    """
    at, reported = first, False
    while at >= 0:
        record = records[at]
        record["flags"] &= ~(UNDONE | REPLACED)
        if record["kind"] in (WATCH, DWELL) and not record["flags"] & GONE:
            # The next report usually settles it, so the search begins there.
            if reported and (
                _is_replaced(record, records, np.int64(following[at]), following, table)
                or _is_replaced(record, records, first, following, table)
            ):
                record["flags"] |= REPLACED
            reported = True
        at = following[at]
    for number in range(len(table.undoing)):
        undone, by = table.undoing[number, 0], table.undoing[number, 1]
        at, done = first, first  # those before `done` are flagged already
        while at >= 0:
            if records[at]["kind"] == by and not records[at]["flags"] & GONE:
                while 0 <= done <= at:
                    if records[done]["kind"] in (undone, by):
                        records[done]["flags"] |= UNDONE
                    done = following[done]
            at = following[at]


@kernel
def _is_replaced(
    record: Any, records: np.ndarray, at: Int, following: np.ndarray, table: SignalTable
) -> bool:
    """Whether any record from `at` along `following` replaces this one."""
    while at >= 0:
        if not records[at]["flags"] & GONE and replaces(records[at], record, table):
            return True
        at = following[at]
    return False


@kernel
def trim(header: Any, records: np.ndarray) -> None:
    """Flag GONE and TOUCHED the oldest impressions, replaced reports and then any records past their caps."""
    shown = reports = kept = newest = 0
    for at in range(len(records) - 1, -1, -1):
        record = records[at]
        if record["flags"] & GONE:
            continue
        old = False
        if record["kind"] == IMPRESSION:
            shown += 1
            if shown == MAX_MINOR_RECORDS:
                header["shown_horizon"] = max(header["shown_horizon"], record["second"])
            old = record["second"] < header["shown_horizon"]
        elif record["flags"] & REPLACED:
            reports += 1
            if reports == MAX_MINOR_RECORDS:
                header["report_horizon"] = max(header["report_horizon"], record["second"])
            old = record["second"] < header["report_horizon"]
        newest = max(newest, millis(record))
        if not old and kept == MAX_RECORDS:
            # Events that share the newest time may still be arriving, so the horizon stays short of it.
            header["horizon"], old = max(header["horizon"], min(millis(record), newest - 1)), True
        if old:
            record["flags"] |= GONE | TOUCHED
        else:
            kept += 1
