"""The change in a user's item pairs when events are put into the profile, wherever in time they land."""

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.signals.deltas import ADD, CONTEXT, LINK, RETRACT, START, WINDOW
from stream_rec.signals.records import FIRST, Int


@kernel
def sequence_of(records: np.ndarray, sequence: np.ndarray) -> int:
    """Fill `sequence` (LINK) with the FIRST records, each with op CONTEXT. Returns its length."""
    length = 0
    for at in range(len(records)):
        if records[at]["flags"] & FIRST:
            link = sequence[length]
            link["item"], link["second"], link["op"] = records[at]["item"], records[at]["second"], CONTEXT
            length += 1
    return length


@kernel
def _append_runs(sequence: np.ndarray, chain: np.ndarray, end: Int) -> Int:
    written = -WINDOW - 1
    for at in range(1, len(sequence)):
        if sequence[at]["op"] != CONTEXT:
            opens = at - written > WINDOW
            begin = max(at - WINDOW, 0) if opens else written + 1
            for step in range(begin, at + 1):
                chain[end] = sequence[step]
                if opens and step == begin:
                    chain[end]["op"] = START
                end += 1
            written = at
    return end


@kernel
def append_difference(
    old: np.ndarray, new: np.ndarray, chain: np.ndarray, end: Int
) -> tuple[np.ndarray, Int]:
    """Append to `chain[:end]` the links that turn the pairs of sequence `old` into those of `new`.

    An item keeps its pairs when the WINDOW before it is unchanged. So an event in order adds one link,
    and a late one also redoes the items just after it. Returns the chain, grown if need be, and its end.
    """
    if end + len(old) + len(new) > len(chain):
        grown = np.empty(2 * (end + len(old) + len(new)), LINK)
        for at in range(end):
            grown[at] = chain[at]
        chain = grown
    for at in range(len(old)):
        old[at]["op"] = RETRACT
    was = unchanged = 0
    for at in range(len(new)):
        link = new[at]
        # An item leaves the old order only for an earlier place, which `new` has passed by now.
        while was < len(old) and old[was]["second"] < link["second"]:
            was, unchanged = was + 1, 0
        link["op"] = ADD
        if was < len(old) and old[was]["item"] == link["item"] and old[was]["second"] == link["second"]:
            if unchanged >= WINDOW or unchanged == at == was:
                link["op"] = old[was]["op"] = CONTEXT
            was, unchanged = was + 1, unchanged + 1
        else:
            unchanged = 0
    return chain, _append_runs(new, chain, _append_runs(old, chain, end))
