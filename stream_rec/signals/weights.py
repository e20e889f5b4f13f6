"""What one event is worth, and what all of a user's events on an item add up to."""

from typing import Any, NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.settings.events import KIND_CODES, UNDOING, SignalSettings, kind_of
from stream_rec.signals.records import (
    DISLIKE,
    DWELL,
    IMPRESSION,
    LIKE,
    QUANTITY_STEPS,
    RATING,
    VALUE_STEPS,
    WATCH,
    Int,
)

COMPLETE_SHARE = 0.8
QUANTITY_POWER = 0.2  # a quantity q multiplies the weight by ((1 + q) / 2) to this power
NEUTRAL_RATING = 0.375  # of the scale: 2.5 stars of 1 to 5

DIGEST = np.dtype(
    [
        ("item", "<u8"),
        ("strength", "<f4"),  # signed; see `strength_of`
        ("first", "<i4"),  # positions in the profile of the first and the last event that is no impression,
        ("last", "<i4"),  # or -1 for an item that was only shown
        ("negatives", "<u2"),
        ("impressions", "<u2"),
    ]
)


class SignalTable(NamedTuple):
    """The signal settings in the form that compiled code reads."""

    weights: np.ndarray  # float32, by kind code; 0 for a name that is no longer in the settings
    viewing_seconds: int
    bot_per_minute: int
    bot_per_hour: int
    bot_even: int
    undoing: np.ndarray  # (n, 2) int64: a kind, and the kind of the later event that takes it back

    @classmethod
    def of(cls, signals: SignalSettings) -> "SignalTable":
        weights = np.zeros(KIND_CODES, np.float32)
        for name, weight in signals.weights.items():
            weights[kind_of(name)] = weight
        bots = signals.bot_events_per_minute, signals.bot_events_per_hour, signals.bot_even_events
        pairs = [(kind_of(undone), kind_of(by)) for by, undone in UNDOING.items() if not signals.weights[by]]
        return cls(weights, signals.viewing_seconds, *bots, np.array(pairs, np.int64).reshape(-1, 2))


@kernel
def weight_of(record: Any, weights: np.ndarray) -> float:
    """One event's signed worth: its weight, scaled by the share watched, dwell, rating and quantity."""
    value = record["value"] / VALUE_STEPS
    scale = 1.0
    if record["kind"] == WATCH:
        scale = 0.25 + 0.65 * min(value / COMPLETE_SHARE, 1.0) + 0.1 * value
    elif record["kind"] == DWELL:
        scale = value
    elif record["kind"] == RATING:
        scale = (value - NEUTRAL_RATING) / (1 - NEUTRAL_RATING if value > NEUTRAL_RATING else NEUTRAL_RATING)
    if record["quantity"]:
        scale *= 2.0 ** (QUANTITY_POWER * (record["quantity"] / QUANTITY_STEPS - 1))
    return weights[record["kind"]] * scale


@kernel
def weights_of(records: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weight_of` each record, as float32."""
    return np.array([weight_of(record, weights) for record in records], np.float32)


@kernel
def _saturated(top: float, total: float, extra: float) -> float:
    """The strength of positive weights with this largest one and this sum, and one more."""
    top, total = max(top, extra), total + extra
    return top * (2 - top / total) if total > 0 else 0.0


@kernel
def strength_of(
    records: np.ndarray, first: Int, following: np.ndarray, left_out: Int, table: SignalTable
) -> float:
    """Add up one user's events on one item, from `first` along `following` until -1.

    Positives saturate: with largest weight m and sum s they give m (2 - m / s), which stays below 2 m.
    A viewing counts as its fullest report. Negatives add up to at most 1 and are subtracted. Of likes,
    dislikes and ratings only the latest counts, and a negative one overrules everything else.

    Records with any of the flags `left_out` do not count.
    """
    top = total = negative = viewing = opinion = 0.0
    reported = np.int64(-(1 << 40))
    at = first
    while at >= 0:
        record = records[at]
        if not record["flags"] & left_out:
            weight = weight_of(record, table.weights)
            kind = record["kind"]
            if kind in (LIKE, DISLIKE, RATING):
                opinion = weight
            elif weight < 0:
                negative -= weight
            else:
                top = max(top, weight)
                if kind == WATCH:
                    if record["second"] - reported > table.viewing_seconds:
                        viewing = 0.0
                    reported = np.int64(record["second"])
                    weight, viewing = max(weight - viewing, 0.0), max(viewing, weight)
                total += weight
        at = following[at]
    return opinion if opinion < 0 else _saturated(top, total, opinion) - min(negative, 1.0)


@kernel
def digest(records: np.ndarray, table: SignalTable) -> np.ndarray:
    """One DIGEST row for each item in one user's records, in order of first appearance."""
    size = 16
    while size < 2 * len(records):
        size *= 2
    slots = np.full(size, -1, np.int32)
    following = np.full(len(records), -1, np.int32)
    heads, tails = np.empty(len(records), np.int32), np.empty(len(records), np.int32)
    rows = np.empty(len(records), DIGEST)
    count = 0
    for at in range(len(records)):
        item = records[at]["item"]
        slot = np.int64(item & np.uint64(size - 1))
        while slots[slot] >= 0 and rows[slots[slot]]["item"] != item:
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot], heads[count] = count, at
            new = rows[count]
            new["item"], new["first"], new["last"], new["negatives"], new["impressions"] = item, -1, -1, 0, 0
            count += 1
        else:
            following[tails[slots[slot]]] = at
        tails[slots[slot]] = at
        row = rows[slots[slot]]
        if records[at]["kind"] == IMPRESSION:
            row["impressions"] += 1
        else:
            row["first"], row["last"] = (at if row["first"] < 0 else row["first"]), at
            row["negatives"] += weight_of(records[at], table.weights) < 0
    for r in range(count):
        head = np.int64(heads[r])
        if following[head] < 0:  # most items have one event, which is worth its weight
            weight = weight_of(records[head], table.weights)
            if weight >= -1:
                rows[r]["strength"] = weight
                continue
        rows[r]["strength"] = strength_of(records, head, following, np.int64(0), table)
    return rows[:count]
