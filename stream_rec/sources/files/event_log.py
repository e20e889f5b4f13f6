"""A log that has been read and judged, kept on disk until it is loaded."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import polars as pl

from stream_rec.schema.changes import Merge
from stream_rec.schema.events import EventBatch
from stream_rec.sources.ahead import ahead
from stream_rec.sources.files.event_rows import FIELDS
from stream_rec.sources.files.grouping import grouped_by_user
from stream_rec.sources.files.rejected import RejectedRows
from stream_rec.sources.files.spool import SpilledFrames
from stream_rec.sources.files.table import BadRow
from stream_rec.sources.files.usage import Usage

SPOOLED_FIELDS = [name for name in FIELDS if name != "timestamp"]


class EventLog:
    """The valid rows in time order, ties in file order, and what became of the others.

    A frame in `valid` has the wire fields, and what the parser made of them: the time in `key`, and `kind`,
    `value`, `amount` and `hash` for the batch's other columns.
    """

    def __init__(self, names: list[str]) -> None:
        self.rejected = RejectedRows(names)
        self.usages: dict[Usage, str] = {}  # each with the first file that has it
        self.questions: list[str] = []
        self.unknown_names: Counter[str] = Counter()
        self.advice: str | None = None  # on those names
        self.valid, self._merges = SpilledFrames(), SpilledFrames()

    def __len__(self) -> int:
        """The rows that become Kafka records: the valid and the rejected."""
        return len(self.valid) + len(self.rejected)

    def group_by_user(self, on_progress: Callable[[int], None] = lambda done: None) -> None:
        """From now on, give the valid rows in the order that is quickest to load: see `grouped_by_user`."""
        self.valid = grouped_by_user(self.valid, on_progress)

    def batches(self) -> Iterator[EventBatch]:
        """A hundred thousand events or so at a time. Their positions count the rows of the load."""
        return (_batch(frame, pl.Series.to_list) for frame in ahead(self.valid))

    @cached_property
    def batch(self) -> EventBatch:
        """All events at once, in memory."""
        return EventBatch.joined([_batch(frame, _shared_texts) for frame in self.valid])

    @cached_property
    def rejections(self) -> list[BadRow]:
        """All rejected rows at once, by file and line."""
        return list(self.rejected)

    def payloads(self) -> Iterator[tuple[bytes | None, bytes]]:
        """A Kafka key and JSON value for each row: those that parse back to `batch`, then the rejected."""
        encode = msgspec.json.Encoder().encode
        for frame in self.valid:
            frame = frame.select(*(name for name in SPOOLED_FIELDS if name in frame), timestamp="key")
            # A struct leaves out its empty fields at a fraction of what a dict for each row would cost.
            fields = [(name, Any, None) for name in frame.columns]
            event = msgspec.defstruct("Event", fields, omit_defaults=True, gc=False)
            columns = [column.to_list() for column in frame]
            yield from zip(map(str.encode, columns[0]), map(encode, map(event, *columns)), strict=True)
        for rejection in self.rejected:
            yield None, rejection.record

    def add_merges(self, merges: list[Merge]) -> None:
        rows = [(merge.at, 0, merge.user, merge.anonymous) for merge in merges]
        self._merges.add(pl.DataFrame(rows, ["key", "row", "user", "anonymous"], orient="row"))

    def merges(self) -> Iterator[Merge]:
        """Those that the records ask for, such as Segment's `identify`, in time order."""
        return (Merge(user, at, anonymous) for f in self._merges for at, _, user, anonymous in f.iter_rows())


def _batch(frame: pl.DataFrame, texts: Callable[[pl.Series], list[Any]]) -> EventBatch:
    lists = texts(frame["list_id"]) if "list_id" in frame else [None] * frame.height
    kinds, times, values, quantities, hashes = (
        frame[name].to_numpy(writable=True) for name in ("kind", "key", "value", "amount", "hash")
    )
    users, items, rows = texts(frame["user_id"]), texts(frame["item_id"]), frame["row"].to_numpy()
    return EventBatch(users, items, kinds, times, values, quantities, hashes, lists, rows)


def _shared_texts(column: pl.Series) -> list[Any]:
    """Equal texts share one object, which saves memory and later hashing."""
    distinct = column.drop_nulls().unique()
    codes = column.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1)
    return np.array([*distinct.to_list(), None], object)[codes.to_numpy()].tolist()
