"""The bytes of a stored profile, described without numpy so that the client can read them too."""

import math
import struct

RECORD_FIELDS = [
    ("item", "<u8"),  # ids.item_key
    ("fingerprint", "<u4"),  # with fingerprint_high, 48 bits that are equal for duplicates
    ("fingerprint_high", "<u2"),
    ("kind", "<u2"),  # settings.events.kind_of
    ("second", "<u4"),  # when it happened, or when it arrived if that is earlier
    ("milli", "<u2"),
    ("value", "u1"),  # the share watched, the place on the rating scale or the dwell, in 252 steps
    ("flags", "u1"),
    ("vote", "<u2"),  # what the record adds to the shared counts: see signals/votes.py
    ("origin", "<u2"),  # ids.origin_of the anonymous id that it was sent under; 0 for the user's own
    ("lead", "u1"),  # how far ahead of its arrival it was dated, in steps of 6 minutes, rounded up
    ("quantity", "u1"),  # 12 log2(1 + quantity); 0 if it has none
    ("context", "<u2"),  # kept free for where or how the event happened
]
HEADER_FIELDS = [
    ("written", "<i8"),  # wall time of the last change in µs, which also serves as a revision
    ("pieces", "u1"),  # how many pieces are stored apart from the head: see store/pieces.py
    ("has_rules", "u1"),  # whether the user's account refuses or hands on some events
    ("settled", "<u2"),  # with pieces, how many records come before the edits
    ("bot_until", "<u4"),  # s of event time
    ("horizon", "<i8"),  # ms; events up to here were erased or trimmed, and are not taken again
    ("shown_horizon", "<u4"),  # s; the same for impressions
    ("report_horizon", "<u4"),  # s; and for replaced progress reports
]
HEADER_BYTES = RECORD_BYTES = 32

# A record's flags. All follow from the user's events, whatever order those came in.
UNDONE = 1  # taken back by a later event such as `unlike`, or itself such an event
REPLACED = 2  # a progress report that a fuller one of the same viewing replaces
BOT = 4  # made during or within a day after a BURST
BURST = 8  # ends a run of events that is too fast or too even to be human
# These are set only in edits, and while a profile is being changed.
ADDED, GONE, TOUCHED = 16, 32, 64

_LAYOUT = struct.Struct("<qBBH")  # the first four fields of the header
_ROW = struct.Struct("<Q6sH7xB8x")  # a record's item, fingerprint, kind and flags
_TIME = struct.Struct("<16xIH")
_SECOND = struct.Struct("<16xI12x")
_IMPRESSION = 0


def revision_of(profile: bytes | None) -> int:
    """The wall time of a profile's last change in µs, which every change raises. 0 with no profile."""
    return int.from_bytes(profile[:8], "little") if profile else 0


def first_millis(profile: bytes | None) -> float:
    """The time of a whole profile's first settled record, or infinity if it has none."""
    if not profile or len(profile) == HEADER_BYTES:
        return math.inf
    second, milli = _TIME.unpack_from(profile, HEADER_BYTES)
    return second * 1000 + milli


def latest_seconds(profile: bytes, count: int) -> list[int]:
    """The times of a whole profile's latest `count` records, ascending, from a look at its end alone.

    Edits of older records come among the last ones, so twice as many are looked at.
    """
    start = max(len(profile) - 2 * count * RECORD_BYTES, HEADER_BYTES)
    return sorted([second for (second,) in _SECOND.iter_unpack(profile[start:])])[-count:]


def layout_of(profile: bytes | None) -> tuple[int, int]:
    """`pieces` and `settled`."""
    return _LAYOUT.unpack_from(profile)[1::2] if profile else (0, 0)


def header_with_layout(profile: bytes, pieces: int, settled: int) -> bytes:
    written, _, has_rules, _ = _LAYOUT.unpack_from(profile)
    return _LAYOUT.pack(written, pieces, has_rules, settled) + profile[_LAYOUT.size : HEADER_BYTES]


def items_acted_on(profile: bytes) -> set[int]:
    """The keys of the items that a whole stored profile has more than impressions of."""
    latest = {row[1]: row for row in _ROW.iter_unpack(profile[HEADER_BYTES:])}  # edits come last
    return {
        item
        for item, _, kind, flags in latest.values()
        if kind != _IMPRESSION and not flags & (GONE | UNDONE)
    }
