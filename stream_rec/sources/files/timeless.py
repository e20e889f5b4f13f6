"""Times and ids for a log that has neither, so that it keeps its order and counts once."""

from collections.abc import Iterator

import polars as pl

from stream_rec.schema.events import WireEvent
from stream_rec.settings.events import UNDOING
from stream_rec.sources.files.spool import SpilledFrames

# Of these the latest decides, so the same row in another file is news: a like after a dislike after a like.
REVERSIBLE = ("like", "dislike", "rating", *UNDOING, *UNDOING.values())

# Part of the stored format: these make up the id that a second import must repeat.
_CONTENT = [
    name
    for name in WireEvent.__struct_fields__
    if name not in ("user_id", "event", "timestamp", "event_id", "quantity")
]


class Timeless:
    """A row is known by its content and by how many equal rows of its user come before it in the load."""

    def __init__(self) -> None:
        self._spool = SpilledFrames()

    def add(self, frame: pl.DataFrame, reversible: pl.Series, file_digest: str) -> None:
        content = pl.concat_str(
            pl.col("event").str.to_lowercase(),
            *(pl.format(f"{name}={{}}", pl.col(name)) for name in _CONTENT if name in frame),
            pl.when(reversible).then(pl.lit(file_digest)),
            separator="|",
            ignore_nulls=True,
        )
        frame = frame.drop("timestamp", strict=False).with_columns(content=content)
        self._spool.add(frame.with_columns(key=pl.struct("user_id", "content").hash()))

    def frames(self, first_micros: int, step_micros: float) -> Iterator[pl.DataFrame]:
        """The rows, in no order, each with a `timestamp` that follows from its `row`, and an `event_id`."""
        last_key, seen = None, 0
        for frame in self._spool:  # equal rows come together, but may go on in the next frame
            repeats = pl.int_range(1, pl.len() + 1).over("key") + pl.col("key").eq_missing(last_key) * seen
            frame = frame.with_columns(repeats=repeats)
            last_key, seen = frame["key"][-1], frame["repeats"][-1]
            made_up = pl.format("{}#{}", "content", "repeats")
            yield frame.with_columns(
                timestamp=first_micros + (pl.col("row") * step_micros).cast(pl.Int64),
                event_id=pl.col("event_id").fill_null(made_up) if "event_id" in frame else made_up,
            ).drop("content", "repeats", "key")
