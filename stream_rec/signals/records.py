"""The packed form of a profile: a 24-byte header, then the user's events in time order, 24 bytes each."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stream_rec.settings.events import BUILT_IN_KINDS

RECORD = np.dtype(
    [
        ("item", "<u8"),  # ids.item_key
        ("fingerprint", "<u4"),  # with fingerprint_high, 48 bits that are equal for duplicates
        ("fingerprint_high", "<u2"),
        ("kind", "<u2"),
        ("second", "<u4"),
        ("milli", "<u2"),
        ("value", "u1"),  # EventBatch.values times VALUE_STEPS
        ("flags", "u1"),
    ]
)
HEADER = np.dtype(
    [
        ("written", "<i8"),  # wall time of the last change in µs, which also serves as a revision
        ("horizon", "<i8"),  # ms; events up to here were erased or trimmed, and are not taken again
        ("minor_horizon", "<u4"),  # s; the same for impressions and replaced progress reports
        ("bot_until", "<u4"),  # s of event time
    ]
)
VALUE_STEPS = 252  # divisible by 4 and by 9, so that 1-5, 0.5-5 and 1-10 ratings are exact

FIRST = 1  # the user's earliest positive event on this item, bots aside: the one that is paired
REPLACED = 2  # a progress report that a fuller one of the same viewing replaces
BOT = 4  # made at a rate or in a pattern that is not human

# Compiled code passes constants as np.int64, or numba would compile the callee again for each one.
Int = int | np.int64

MAX_RECORDS = 10_000
MAX_MINOR_RECORDS = 512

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

    @classmethod
    def empty(cls, users: int) -> "Profiles":
        return cls(np.zeros(users, HEADER), np.zeros(0, RECORD), np.zeros(users + 1, np.int64))

    @classmethod
    def unpack(cls, packed: Sequence[bytes | None]) -> "Profiles":
        """Read stored profiles. None is a user with no history."""
        size = HEADER.itemsize
        blank = bytes(size)
        blobs = [blob or blank for blob in packed]
        starts = np.zeros(len(blobs) + 1, np.int64)
        np.cumsum(
            (np.fromiter(map(len, blobs), np.int64, len(blobs)) - size) // RECORD.itemsize, out=starts[1:]
        )
        # Joined into bytearrays because numba compiles everything again for read-only arrays.
        headers = np.frombuffer(bytearray().join([blob[:size] for blob in blobs]), HEADER)
        return cls(headers, np.frombuffer(bytearray().join([blob[size:] for blob in blobs]), RECORD), starts)

    def pack(self) -> list[bytes]:
        size = HEADER.itemsize
        headers, records = self.headers.tobytes(), self.records.tobytes()
        bounds = pairwise((self.starts * RECORD.itemsize).tolist())
        return [headers[u * size : (u + 1) * size] + records[a:b] for u, (a, b) in enumerate(bounds)]


def times_of(records: np.ndarray) -> np.ndarray:
    """Epoch seconds, as float64."""
    return records["second"] + records["milli"] / 1000
