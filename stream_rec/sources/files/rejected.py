"""The rows of a load that were rejected or ignored, however many they are."""

from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from stream_rec.sources.files.spool import SpilledFrames
from stream_rec.sources.files.table import BadRow

_COUNTED_REASONS = 200
_SHOWN_REASONS = 5
_SCHEMA = {"row": pl.Int64, "code": pl.String, "reason": pl.String, "record": pl.Binary}


class RejectedRows:
    """Its length and its rows, by file and line, are those of the rejected. The ignored are only counted."""

    def __init__(self, names: Sequence[str], unit: str = "line") -> None:
        self._names, self._unit, self._spool = names, unit, SpilledFrames()
        self.codes: Counter[str] = Counter()  # `ignored` among them
        self._reasons: dict[tuple[bool, str], tuple[tuple[int, int], int]] = {}  # the first place, the count

    def __len__(self) -> int:
        return len(self._spool)

    def __iter__(self) -> Iterator[BadRow]:
        return (BadRow(*row) for frame in self._spool for row in frame.drop("key").iter_rows())

    def add(self, file: int, rows: Sequence[BadRow]) -> None:
        """`file` is a place in the names."""
        for row in rows:
            self.codes[row.code] += 1
            reason = row.code == "ignored", row.reason
            if reason in self._reasons or len(self._reasons) < _COUNTED_REASONS:
                first, count = self._reasons.get(reason, ((file, row.line), 0))
                self._reasons[reason] = min(first, (file, row.line)), count + 1
        if kept := [row for row in rows if row.code != "ignored"]:
            self._spool.add(pl.DataFrame(kept, _SCHEMA, orient="row").with_columns(key=file))

    def lines(self) -> Iterator[str]:
        """Each of the first few reasons once, with the first line that has it."""
        for outcome, total in (("Rejected", len(self)), ("Ignored", self.codes["ignored"])):
            mine = [
                (*at, why)
                for (ignored, why), at in self._reasons.items()
                if ignored == (outcome == "Ignored")
            ]
            for (file, line), count, reason in sorted(mine)[:_SHOWN_REASONS]:
                of_file = f" of {self._names[file]}" if len(self._names) > 1 else ""
                more = f" and {count - 1:,} more" if count > 1 else ""
                yield f"{outcome} {self._unit} {line}{of_file}{more}: {reason}"
                total -= count
            if total:
                yield f"{outcome} {total:,} more rows for other reasons."
