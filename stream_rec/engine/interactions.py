"""The history as a users x items matrix, for the scorers' fits and for the classic methods.

Profiles are taken a page at a time, and of each user and item only 12 bytes are kept.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.state.table import probe
from stream_rec.engine.vectors.sequence import Sequences
from stream_rec.schema.profiles import BOT
from stream_rec.settings import Settings
from stream_rec.signals.bots import bots_until
from stream_rec.signals.pages import AllProfiles, pages_of
from stream_rec.signals.weights import SignalTable, digest

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

MAX_FITTED_ITEMS = 200_000  # the most used get vectors, which bounds the size of a model


@dataclass
class Interactions:
    keys: np.ndarray  # ascending; column i of `matrix`, and item i in `sequences`
    matrix: "csr_matrix"  # users x items, of signed strengths
    sequences: Sequences  # the items that each user liked or turned down


class _Numbering:
    """Gives item keys the numbers from 0, in the order in which they come."""

    def __init__(self) -> None:
        self._keys, self._index, self._count = np.zeros(0, np.uint64), np.zeros(0, np.int32), 0

    @property
    def keys(self) -> np.ndarray:
        return self._keys[: self._count]

    def numbers(self, keys: np.ndarray) -> np.ndarray:
        if (needed := self._count + len(keys)) >= len(self._keys):
            known, room = self.keys, 1 << needed.bit_length()
            self._keys, self._index = np.empty(room, np.uint64), np.full(2 * room, -1, np.int32)
            probe(self._index, self._keys, 0, known, True)
        numbers, self._count = probe(self._index, self._keys, self._count, keys, True)
        return numbers


class _Cells(NamedTuple):
    """One for each user and each item on which they have a strength, user after user."""

    keys: np.ndarray  # of the items, by number
    items: np.ndarray  # int32 numbers
    strengths: np.ndarray  # float32
    seconds: np.ndarray  # uint32, of the user's first act on the item
    starts: np.ndarray  # where each user's begin
    # By user.
    likes: np.ndarray  # how many of the strengths are positive
    human: np.ndarray  # false for one who is a bot at the end of the history

    @classmethod
    def of(cls, history: AllProfiles, signals: SignalTable) -> "_Cells":
        """Without what users did as bots."""
        # A bytearray grows in place, where joining the pages' arrays would need the memory twice.
        numbering, latest, buffers = _Numbering(), 0, [bytearray() for _ in range(6)]
        for page in pages_of(history):
            latest = max(latest, int(page.records["second"].max(initial=0)))
            until, flagged = bots_until(page), page.records["flags"] & BOT
            page = page.only(flagged == 0) if flagged.any() else page
            keys, *rest = _cells_of(page.records, page.starts, signals)
            for buffer, part in zip(buffers, (numbering.numbers(keys), *rest, until), strict=True):
                buffer += part.data
        types = np.int32, np.float32, np.uint32, np.int32, np.int32, np.int64
        items, strengths, seconds, lengths, likes, until = map(np.frombuffer, buffers, types)
        starts = np.append(0, np.cumsum(lengths))
        return cls(numbering.keys, items, strengths, seconds, starts, likes, until <= latest)

    def columns(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ascending keys of the items of these numbers, and for each number its place there, or -1."""
        chosen, columns = chosen[np.argsort(self.keys[chosen])], np.full(len(self.keys), -1, np.int32)
        columns[chosen] = np.arange(len(chosen))
        return self.keys[chosen], columns


def strengths(history: AllProfiles, signals: SignalTable) -> tuple[np.ndarray, "csr_matrix"]:
    """Ascending item keys, and the signed strengths of all users on them. The row of a bot is empty."""
    from scipy.sparse import csr_matrix

    cells = _Cells.of(history, signals)
    keys, columns = cells.columns(np.flatnonzero(_users_by_item(cells, cells.human, -np.inf)))
    arrays = _select(cells, cells.human, columns, cells.strengths, np.float32)
    return keys, csr_matrix(arrays, shape=(len(cells.human), len(keys)))


def gather(history: AllProfiles, settings: Settings) -> Interactions:
    """Leaves out bots, then users and items with too few likes."""
    from scipy.sparse import csr_matrix

    training, cells = settings.training, _Cells.of(history, SignalTable.of(settings.signals))
    liking = cells.human & (cells.likes >= training.min_user_events)
    # A user who liked too little for the factors still shows which items are met after which.
    active = cells.human & (np.diff(cells.starts) >= training.min_user_events)
    fans = _users_by_item(cells, liking, 0.0)
    chosen = np.argsort(-fans, kind="stable")[:MAX_FITTED_ITEMS]
    keys, columns = cells.columns(chosen[fans[chosen] >= training.min_item_events])

    values, items, starts = _select(cells, liking, columns, cells.strengths, np.float32)
    starts = np.append(0, starts[1:][np.diff(starts) > 0])
    matrix = csr_matrix((values, items, starts), shape=(len(starts) - 1, len(keys)))
    seconds, items, starts = _select(cells, active, columns, cells.seconds, np.int64)
    del cells
    begins = np.repeat(starts[:-1].astype(np.int32), np.diff(starts))
    return Interactions(keys, matrix, Sequences(items, seconds, begins))


@kernel
def _cells_of(records: np.ndarray, starts: np.ndarray, signals: SignalTable) -> tuple[np.ndarray, ...]:
    """Of some profiles: each cell's item key, strength and second, and each user's cells and likes."""
    keys, values = np.empty(len(records), np.uint64), np.empty(len(records), np.float32)
    seconds, end = np.empty(len(records), np.uint32), 0
    lengths, likes = np.zeros(len(starts) - 1, np.int32), np.zeros(len(starts) - 1, np.int32)
    for user in range(len(lengths)):
        for row in digest(records[starts[user] : starts[user + 1]], signals):
            if row["strength"] != 0:
                keys[end], values[end] = row["item"], row["strength"]
                seconds[end] = records[starts[user] + max(row["first"], 0)]["second"]
                lengths[user] += 1
                likes[user] += row["strength"] > 0
                end += 1
    return keys[:end], values[:end], seconds[:end], lengths, likes


@kernel
def _users_by_item(cells: _Cells, users: np.ndarray, above: float) -> np.ndarray:
    """For each item's number, how many of the flagged `users` have a strength `above` this on it."""
    counts = np.zeros(len(cells.keys), np.int64)
    for user in range(len(users)):
        if users[user]:
            for at in range(cells.starts[user], cells.starts[user + 1]):
                counts[cells.items[at]] += cells.strengths[at] > above
    return counts


@kernel
def _select(
    cells: _Cells, users: np.ndarray, columns: np.ndarray, values: np.ndarray, dtype: type
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells of the flagged `users` whose items have a column, as the three arrays of a CSR matrix.

    `values` has an entry for each cell. The selected ones come as `dtype`.
    """
    selected: np.ndarray = np.empty(len(values), dtype)
    items, starts, end = np.empty(len(values), np.int32), np.zeros(len(users) + 1, np.int64), 0
    for user in range(len(users)):
        if users[user]:
            for at in range(cells.starts[user], cells.starts[user + 1]):
                items[end], selected[end] = columns[cells.items[at]], values[at]
                end += items[end] >= 0
        starts[user + 1] = end
    return selected[:end], items[:end], starts
