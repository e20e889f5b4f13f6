"""Anonymous descriptions of how the shared counts change: the difference between two sets of votes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.schema.profiles import BOT
from stream_rec.signals.records import Int, Profiles
from stream_rec.signals.votes import FAN, GAIN_STEPS, VOTE_BITS

WINDOW = 10  # each item is paired with this many before it

HIT = np.dtype(
    [
        ("item", "<u8"),
        ("second", "<u4"),
        ("gain", "<f4"),  # the change in the fan's strength
        ("flags", "u1"),  # the vote's bits that are added, and above them those that are withdrawn
        ("voter", "u1"),  # 8 bits of a hash of the user: enough to tell one user from a crowd, not who
    ]
)
# A hit that changes nothing is a tick: it only tells the stream's clock of an event that cast no new vote.
ADDED_BITS = (1 << VOTE_BITS) - 1

# A chain is runs of items, each run from one user's sequence of FAN votes. START opens a run.
# ADD pairs its item with the WINDOW before it in the run, and RETRACT takes those pairs back.
LINK = np.dtype([("item", "<u8"), ("op", "u1")])
START, CONTEXT, ADD, RETRACT = 0, 1, 2, 3


@dataclass(frozen=True)
class Deltas:
    """Fold `hits` first, which introduce items, then `chain`."""

    hits: np.ndarray
    chain: np.ndarray
    names: list[str]  # the item id of each hit, or "" where it is not known; empty if none is


@dataclass(frozen=True)
class SplitDeltas:
    """The deltas of several users or events. Number n has `hits[ends[n, 0]:ends[n + 1, 0]]`, with no voter
    yet, and `chain[ends[n, 1]:ends[n + 1, 1]]`."""

    hits: np.ndarray
    chain: np.ndarray
    ends: np.ndarray

    def between(self, begin: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        """The hits and the chain of the numbers from `begin` up to `end`."""
        (first_hit, first_link), (end_hit, end_link) = self.ends[begin].tolist(), self.ends[end].tolist()
        return self.hits[first_hit:end_hit], self.chain[first_link:end_link]

    def set_voters(self, voters: np.ndarray) -> None:
        """Give each number's hits the low 8 bits of its entry in `voters`."""
        self.hits["voter"] = (voters & 255).repeat(self.ends[1:, 0] - self.ends[:-1, 0])


class Tally(NamedTuple):
    """Room for deltas while compiled code writes them."""

    hits: np.ndarray
    chain: np.ndarray
    used: np.ndarray  # int64: how many hits, and how many links


@kernel
def new_tally(room: Int) -> Tally:
    """An empty tally with room for this many hits, and twice as many links."""
    return Tally(np.empty(room, HIT), np.empty(2 * room, LINK), np.zeros(2, np.int64))


@kernel
def grown(tally: Tally) -> Tally:
    """A tally with the same deltas and at least twice the room."""
    larger = new_tally(np.int64(2 * len(tally.hits) + 4 * WINDOW))
    for at in range(tally.used[0]):
        larger.hits[at] = tally.hits[at]
    for at in range(tally.used[1]):
        larger.chain[at] = tally.chain[at]
    return Tally(larger.hits, larger.chain, tally.used)


@kernel(allocates=False)
def add_difference(tally: Tally, records: np.ndarray, old: np.ndarray, new: np.ndarray, begin: Int) -> bool:
    """Add the deltas that turn one user's votes `old` into `new`, which are equal before `begin`.

    Both have an entry for each of `records`. Returns False, and adds nothing, if the tally may be too small.
    """
    # A run of links begins with at most WINDOW that the run before it did not have.
    if max(tally.used[0], tally.used[1] // 2) + 2 * (len(records) - begin + WINDOW) > len(tally.hits):
        return False
    for at in range(begin, len(records)):
        was, now = np.int64(old[at]), np.int64(new[at])
        if was != now:
            hit = tally.hits[tally.used[0]]
            hit["item"], hit["second"], hit["voter"] = records[at]["item"], records[at]["second"], 0
            hit["gain"] = ((now >> VOTE_BITS) - (was >> VOTE_BITS)) / GAIN_STEPS
            hit["flags"] = now & ~was & ADDED_BITS | (was & ~now & ADDED_BITS) << VOTE_BITS
            tally.used[0] += 1
    _add_runs(tally, records, old, new, begin, np.int64(RETRACT))
    _add_runs(tally, records, new, old, begin, np.int64(ADD))
    return True


@kernel(inline="always")
def add_tick(tally: Tally, record: Any) -> None:
    """Add a tick for this record, unless it is a bot's. `add_difference` leaves room for one."""
    if not record["flags"] & BOT:
        hit = tally.hits[tally.used[0]]
        hit["item"], hit["second"] = record["item"], record["second"]
        hit["gain"], hit["flags"], hit["voter"] = 0, 0, 0
        tally.used[0] += 1


def timely(hits: np.ndarray) -> np.ndarray:
    """The hits that bear an event's time: new votes and ticks. The others are of earlier votes."""
    return hits[(hits["flags"] & ADDED_BITS != 0) | ((hits["flags"] == 0) & (hits["gain"] == 0))]


@kernel
def _add_runs(
    tally: Tally, records: np.ndarray, own: np.ndarray, other: np.ndarray, begin: Int, op: Int
) -> None:
    """Link, with `op`, each fan of the votes `own` whose pairs are not the same under the votes `other`.

    A fan keeps its pairs when the WINDOW fans before it are unchanged. So an event in order adds one
    run, and a change further back also redoes the fans just after it.
    """
    end, unchanged, running = tally.used[1], WINDOW, False
    for at in range(begin, len(records)):
        differs = (own[at] ^ other[at]) & FAN
        if differs:
            unchanged = 0
        if not own[at] & FAN:
            continue
        if unchanged >= WINDOW:
            running = False
            continue
        unchanged += not differs
        if not running:
            opening, earlier = at, 0
            for before in range(at - 1, -1, -1):
                if own[before] & FAN:
                    opening, earlier = before, earlier + 1
                    if earlier == WINDOW:
                        break
            for before in range(opening, at):
                if own[before] & FAN:
                    link = tally.chain[end]
                    link["item"], link["op"] = records[before]["item"], CONTEXT if running else START
                    end, running = end + 1, True
        if running:
            tally.chain[end]["item"], tally.chain[end]["op"] = records[at]["item"], op
            end += 1
    tally.used[1] = end


def all_votes(profiles: Profiles) -> SplitDeltas:
    """For each user, the deltas that add their stored votes to counts that have none of them."""
    return SplitDeltas(*_all_votes(profiles.records, profiles.starts, profiles.records["vote"].copy()))


@kernel
def _all_votes(records: np.ndarray, starts: np.ndarray, votes: np.ndarray) -> tuple[np.ndarray, ...]:
    """The fields of `SplitDeltas`. `votes` has an entry for each record."""
    tally, ends = new_tally(np.int64(len(records))), np.zeros((len(starts), 2), np.int64)
    none = np.zeros(len(records), np.uint16)
    for user in range(len(starts) - 1):
        own = slice(starts[user], starts[user + 1])
        while not add_difference(tally, records[own], none[own], votes[own], np.int64(0)):
            tally = grown(tally)
        if own.stop > own.start and not votes[own.stop - 1]:
            add_tick(tally, records[own.stop - 1])
        ends[user + 1, 0], ends[user + 1, 1] = tally.used[0], tally.used[1]
    return tally.hits[: tally.used[0]], tally.chain[: tally.used[1]], ends
