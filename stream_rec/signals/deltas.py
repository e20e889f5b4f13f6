"""Anonymous descriptions of what events add to the shared counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.signals.records import BOT, FIRST, IMPRESSION, Int, Profiles
from stream_rec.signals.weights import SignalTable, appraise, weight_of

WINDOW = 10  # each item is paired with this many before it

HIT = np.dtype(
    [
        ("item", "<u8"),
        ("second", "<u4"),
        ("gain", "<f4"),  # popularity added; one user's gains on one item sum to at most 1
        ("flags", "u1"),
        ("voter", "u1"),  # 8 bits of a hash of the user: enough to tell one user from a crowd, not who
    ]
)
NEW_FAN, NEW_CRITIC, NEW_SIGHT = 1, 2, 4  # the user's first positive, negative, or event of any kind on it

# A chain is runs of items, each run from one user's sequence of FIRST records. START opens a run.
# ADD pairs its item with the WINDOW before it in the run, and RETRACT takes those pairs back.
LINK = np.dtype([("item", "<u8"), ("second", "<u4"), ("op", "u1")])
START, CONTEXT, ADD, RETRACT = 0, 1, 2, 3


@dataclass(frozen=True)
class Deltas:
    """Fold `hits` first, which introduce items, then `chain`."""

    hits: np.ndarray
    chain: np.ndarray
    names: list[str]  # the item id of each hit; empty in a replay, where ids are not needed


@kernel
def fill_hit(hit: Any, records: np.ndarray, at: int, following: np.ndarray, table: SignalTable) -> Int:
    """Describe what `records[at]` adds to the rest of one user's records; gain and flags 0 if nothing.

    Links the records on the same item through `following`, and returns the position of the first.
    """
    item = records[at]["item"]
    weight = weight_of(records[at], table.weights)
    flags = NEW_SIGHT | (NEW_FAN if weight > 0 else NEW_CRITIC if weight < 0 else 0)
    first: Int = np.int64(-1)
    for other in range(len(records) - 1, -1, -1):
        if records[other]["item"] == item:
            following[other], first = first, other
            if other != at and not records[other]["flags"] & BOT:
                earlier = weight_of(records[other], table.weights)
                flags &= ~(NEW_SIGHT | (NEW_FAN if earlier > 0 else NEW_CRITIC if earlier < 0 else 0))
    hit["item"], hit["second"], hit["gain"], hit["flags"] = item, records[at]["second"], 0, 0
    if not records[at]["flags"] & BOT:
        hit["flags"] = flags
        if records[at]["kind"] != IMPRESSION:
            before = appraise(records, first, following, at, table.weights, table.viewing_seconds)[1]
            after = appraise(records, first, following, np.int64(-1), table.weights, table.viewing_seconds)[1]
            hit["gain"] = max(after - before, 0.0)
    return first


@kernel
def _replay(
    records: np.ndarray, starts: np.ndarray, owners: np.ndarray, positions: np.ndarray, table: SignalTable
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    hits = np.zeros(len(positions), HIT)
    chain = np.empty(len(positions) * (WINDOW + 1), LINK)
    ends = np.zeros(len(positions) + 1, np.int64)
    following = np.empty(np.max(starts[owners + 1] - starts[owners]) if len(owners) else 0, np.int32)
    run = np.empty(WINDOW + 1, np.int64)
    for event, at in enumerate(positions):
        low = starts[owners[event]]
        fill_hit(hits[event], records[low : at + 1], at - low, following, table)
        hits[event]["voter"] = owners[event] & 255
        length = 0
        if records[at]["flags"] & FIRST:
            for other in range(at, low - 1, -1):
                if records[other]["flags"] & FIRST:
                    run[length] = other
                    length += 1
                    if length > WINDOW:
                        break
        ends[event + 1] = ends[event] + (length if length > 1 else 0)
        for step in range(ends[event + 1] - ends[event]):
            link, record = chain[ends[event] + step], records[run[length - 1 - step]]
            link["item"], link["second"] = record["item"], record["second"]
            link["op"] = START if step == 0 else ADD if step == length - 1 else CONTEXT
    return hits, chain[: ends[-1]], ends


def replay_deltas(profiles: Profiles, positions: np.ndarray, table: SignalTable) -> tuple[Deltas, np.ndarray]:
    """The deltas that `profiles.records[positions]` gave when they arrived, each seeing only its user's past.

    Event e has `hits[e]` and `chain[ends[e]:ends[e + 1]]`. Returns the deltas and `ends`.
    """
    owners = np.searchsorted(profiles.starts, positions, side="right") - 1
    hits, chain, ends = _replay(profiles.records, profiles.starts, owners, positions, table)
    return Deltas(hits, chain, []), ends
