"""How to read a file whose layout cannot be told from the file itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum


class DateOrder(StrEnum):
    """What 01/02/2024 means."""

    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The defaults read any UTF-8 file with a header row and common column names.

    `columns` maps a field to the header that holds it. `header` names the columns of a file that has no
    header row. `event` is the event of rows that name none. `time_format` is a strftime pattern,
    `epoch` or `spreadsheet`, and `timezone` the IANA zone of times that carry no offset.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    header: Sequence[str] = ()
    event: str | None = None
    encoding: str = "utf-8"
    date_order: DateOrder | None = None
    time_format: str | None = None
    timezone: str = "UTC"
