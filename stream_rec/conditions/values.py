"""The two ways in which a condition reads a value: as words for `=` and `IN`, and as a number."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Protocol

Spelling = Callable[[str], str] | None  # what is done to words before they are compared

OWN_FIELDS = ("id", "tags", "published_at")  # the names of an item that are not among its attributes

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


class Entry(Protocol):
    """What a condition can see of a catalogue entry."""

    @property
    def item_id(self) -> str: ...
    @property
    def tags(self) -> tuple[str, ...]: ...
    @property
    def published_at(self) -> float | None: ...
    @property
    def attributes(self) -> dict[str, Any]: ...


class Untyped(str):
    """Text from a URL, which cannot say whether `4.50` is a text or a number. It equals either."""


def value_of(entry: Entry, name: str) -> Any:
    """None if it is missing."""
    if name not in OWN_FIELDS:
        return entry.attributes.get(name)
    return entry.item_id if name == "id" else entry.tags or None if name == "tags" else entry.published_at


def words_of(value: Any, spelling: Spelling = None) -> tuple[str, ...]:
    """A value as it is written, or each entry of a list. Two values are equal if they share a word."""
    words: tuple[str, ...]
    if type(value) is str:
        words = (value,)
    elif isinstance(value, tuple | list):
        words = tuple(word for entry in value for word in words_of(entry))
    elif value is None:
        words = ()
    elif isinstance(value, bool):
        words = ("true" if value else "false",)
    elif isinstance(value, Untyped):
        # Leading zeros mark a code, and a float would round a long id.
        is_number = _NUMBER.fullmatch(value) and not value.isdigit()
        words = (str(value), *(words_of(float(value)) if is_number else ()))
    else:
        words = (str(int(value)) if value % 1 == 0 else repr(value),)
    return tuple(map(spelling, words)) if spelling else words


def number_of(value: Any) -> float:
    """NaN if it has no such reading. True is 1, and an ISO 8601 time is its epoch seconds, by default UTC."""
    if isinstance(value, int | float):
        return float(value)
    if not isinstance(value, str):
        return math.nan
    if _NUMBER.fullmatch(value):
        return float(value)
    if not _DATE.match(value):
        return _TRUTHS.get(value.lower(), math.nan)
    try:
        time = datetime.fromisoformat(value)
    except ValueError:
        return math.nan
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
