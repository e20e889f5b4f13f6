"""The packed form of a profile: a 32-byte header, then the user's events in time order, 32 bytes each.

A long profile is not rewritten for each event. Its settled records are followed by edits, which are
records too: one that is flagged ADDED is new, one that is flagged GONE has left, and any other replaces
the record with its fingerprint.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.schema.profiles import ADDED, GONE, HEADER_FIELDS, RECORD_FIELDS, UNDONE
from stream_rec.settings.events import BUILT_IN_KINDS

RECORD, HEADER = np.dtype(RECORD_FIELDS), np.dtype(HEADER_FIELDS)
_BLANK = bytes(HEADER.itemsize)
_HEADER_WORDS, _RECORD_WORDS = HEADER.itemsize // 8, RECORD.itemsize // 8
VALUE_STEPS = 252  # divisible by 4 and by 9, so that 1-5, 0.5-5 and 1-10 ratings are exact
QUANTITY_STEPS = 12  # for each doubling of 1 + quantity
LEAD_SECONDS = 360  # one step of `lead`

# Compiled code passes constants as np.int64, or numba would compile the callee again for each one.
Int = int | np.int64

MAX_RECORDS = 10_000
MAX_MINOR_RECORDS = 512  # impressions, and as many replaced progress reports

IMPRESSION, WATCH, SKIP, DWELL, LIKE, DISLIKE, RATING = (
    BUILT_IN_KINDS[name] for name in ("impression", "watch", "skip", "dwell", "like", "dislike", "rating")
)


@dataclass(frozen=True)
class Profiles:
    """Many profiles in flat arrays: user u has `headers[u]` and `records[starts[u]:starts[u + 1]]`."""

    headers: np.ndarray
    records: np.ndarray
    starts: np.ndarray  # int64, one longer than headers

    def __len__(self) -> int:
        return len(self.headers)

    def __getitem__(self, user: int) -> "Profiles":
        """One user's profile, as a batch of one."""
        records = self.records[self.starts[user] : self.starts[user + 1]]
        return Profiles(self.headers[user : user + 1], records, np.array([0, len(records)], np.int64))

    @property
    def owners(self) -> np.ndarray:
        """The user of each record."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    @classmethod
    def empty(cls, users: int) -> "Profiles":
        return cls(np.zeros(users, HEADER), np.zeros(0, RECORD), np.zeros(users + 1, np.int64))

    @classmethod
    def unpack(cls, packed: Sequence[bytes | None]) -> "Profiles":
        """Read stored profiles, to rank or to learn from. None is a user with no history."""
        return cls.unpack_whole(packed).in_force()

    @classmethod
    def unpack_whole(cls, packed: Sequence[bytes | None]) -> "Profiles":
        """The same with the records that users have undone, which whoever stores them again must keep."""
        blobs = [blob or _BLANK for blob in packed]
        sizes = np.fromiter(map(len, blobs), np.int64, len(blobs))
        # Joined into a bytearray because numba compiles everything again for read-only arrays.
        headers, records, starts = _split(np.frombuffer(bytearray().join(blobs), np.uint64), sizes)
        profiles = cls(headers.view(HEADER), records.view(RECORD), starts)
        return profiles._with_edits_made() if np.count_nonzero(profiles.headers["pieces"]) else profiles

    def pack(self) -> list[bytes]:
        words, bounds = _joined(self.headers.view(np.uint64), self.records.view(np.uint64), self.starts)
        whole = words.tobytes()
        return [whole[a:b] for a, b in pairwise(bounds.tolist())]

    def only(self, kept: np.ndarray) -> "Profiles":
        """The same users, with only the records that are flagged in `kept`."""
        positions = np.flatnonzero(kept)
        return Profiles(self.headers, self.records.take(positions), np.searchsorted(positions, self.starts))

    def in_force(self) -> "Profiles":
        """Without the events that users have undone, and those that undid them."""
        undone = self.records["flags"] & UNDONE
        return self.only(undone == 0) if np.count_nonzero(undone) else self

    def _with_edits_made(self) -> "Profiles":
        edits, edit_starts = _edits_of(self.headers, self.records, self.starts)
        order = np.lexsort((edits["millis"], edits["user"]))
        records, starts = _make_edits(self.records, self.starts, edits["position"][order], edit_starts)
        self.headers["pieces"] = self.headers["settled"] = 0
        return Profiles(self.headers, records, starts)


def times_of(records: np.ndarray) -> np.ndarray:
    """Epoch seconds, as float64."""
    return records["second"] + records["milli"] / 1000


def millis_of(records: np.ndarray) -> np.ndarray:
    """Epoch milliseconds, as int64."""
    return records["second"].astype(np.int64) * 1000 + records["milli"]


def fingerprints_of(records: np.ndarray) -> np.ndarray:
    """The 48 bits of each record as one int64."""
    return records["fingerprint_high"].astype(np.int64) << 32 | records["fingerprint"]


@kernel(inline="always")
def millis(record: Any) -> int:
    """One record's time in epoch milliseconds."""
    return np.int64(record["second"]) * 1000 + record["milli"]


@kernel(inline="always")
def same_event(a: Any, b: Any) -> bool:
    """Whether two records of one user have the same fingerprint."""
    return a["fingerprint"] == b["fingerprint"] and a["fingerprint_high"] == b["fingerprint_high"]


@kernel
def edits_between(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The edits (RECORD) that turn one user's records `old` into `new`, in time order."""
    edits, count = np.empty(len(old) + len(new), RECORD), 0
    was = now = 0
    while was < len(old) or now < len(new):
        both = was < len(old) and now < len(new)
        if both and same_event(old[was], new[now]):
            a, b = old[was], new[now]
            if a["flags"] != b["flags"] or a["vote"] != b["vote"] or a["origin"] != b["origin"]:
                edits[count] = b
                count += 1
            was, now = was + 1, now + 1
            continue
        # A new record comes after the old ones of its millisecond.
        if now == len(new) or (both and millis(old[was]) <= millis(new[now])):
            edits[count] = old[was]
            edits[count]["flags"] |= GONE
            was += 1
        else:
            edits[count] = new[now]
            edits[count]["flags"] |= ADDED
            now += 1
        count += 1
    return edits[:count]


_EDIT = np.dtype([("user", "i8"), ("millis", "i8"), ("position", "i8")])


@kernel
def _edits_of(headers: np.ndarray, records: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the edits lie among stored records (_EDIT), and where each user's begin in that array."""
    edit_starts = np.zeros(len(starts), np.int64)
    for user in range(len(headers)):
        count = starts[user + 1] - starts[user] - headers[user]["settled"] if headers[user]["pieces"] else 0
        edit_starts[user + 1] = edit_starts[user] + count
    edits = np.empty(edit_starts[-1], _EDIT)
    for user in range(len(headers)):
        for number in range(edit_starts[user], edit_starts[user + 1]):
            edit, at = edits[number], starts[user + 1] - (edit_starts[user + 1] - number)
            edit["user"], edit["millis"], edit["position"] = user, millis(records[at]), at
    return edits, edit_starts


@kernel
def _make_edits(
    records: np.ndarray, starts: np.ndarray, edits: np.ndarray, edit_starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """New (records, starts). `edits` holds the positions of each user's edits, stably sorted by time."""
    made, made_starts = np.empty(len(records), RECORD), np.zeros(len(starts), np.int64)
    end = 0
    for user in range(len(starts) - 1):
        at, settled_end = starts[user], starts[user + 1] - (edit_starts[user + 1] - edit_starts[user])
        for position in edits[edit_starts[user] : edit_starts[user + 1]]:
            edit = records[position]
            while at < settled_end and millis(records[at]) <= millis(edit):
                made[end] = records[at]
                at, end = at + 1, end + 1
            if edit["flags"] & ADDED:
                made[end] = edit
                made[end]["flags"] &= ~ADDED
                end += 1
                continue
            target = end - 1
            while target > made_starts[user] and not same_event(made[target], edit):
                target -= 1
            made[target] = edit
            if edit["flags"] & GONE:
                end -= 1
                for later in range(target, end):
                    made[later] = made[later + 1]
        for rest in range(at, settled_end):
            made[end] = records[rest]
            end += 1
        made_starts[user + 1] = end
    return made[:end], made_starts


@kernel
def _split(words: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From packed profiles end to end, and each one's bytes: the headers' words, the records', and starts."""
    headers = np.empty(len(sizes) * _HEADER_WORDS, np.uint64)
    records = np.empty(len(words) - len(headers), np.uint64)
    starts = np.zeros(len(sizes) + 1, np.int64)
    for user in range(len(sizes)):
        starts[user + 1] = starts[user] + (sizes[user] // 8 - _HEADER_WORDS) // _RECORD_WORDS
        head, begin = user * _HEADER_WORDS, starts[user] * _RECORD_WORDS
        _copy(words[head + begin :], headers[head : head + _HEADER_WORDS])
        _copy(words[head + begin + _HEADER_WORDS :], records[begin : starts[user + 1] * _RECORD_WORDS])
    return headers, records, starts


@kernel
def _joined(headers: np.ndarray, records: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The reverse of `_split`: the words of the packed profiles, and their bounds in bytes."""
    bounds = np.arange(len(starts)) * _HEADER_WORDS + (starts - starts[0]) * _RECORD_WORDS
    words = np.empty(bounds[-1], np.uint64)
    for user in range(len(starts) - 1):
        body = bounds[user] + _HEADER_WORDS
        _copy(headers[user * _HEADER_WORDS :], words[bounds[user] : body])
        _copy(records[starts[user] * _RECORD_WORDS :], words[body : bounds[user + 1]])
    return words, bounds * 8


@kernel(inline="always")
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Fill `target` from the start of `source`. Assigning to a slice costs numba several times as much."""
    for at in range(len(target)):
        target[at] = source[at]
