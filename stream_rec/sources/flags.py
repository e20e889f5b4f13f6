"""The columns or keys of a catalogue that keep an item out of lists, and the words that they hold."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from stream_rec.sources.headers import plain

TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
TRUTH |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)
# What shops and content systems write for whether an item is on show.
_SHOWING_WORDS = "active published publish live visible public enabled"
_HIDING_WORDS = "draft archived inactive private pending disabled hidden unpublished deleted discontinued -1"
_SHOWN = TRUTH | dict.fromkeys(_SHOWING_WORDS.split(), True) | dict.fromkeys(_HIDING_WORDS.split(), False)

_NAMES = {
    "visible": re.compile(r"(is)?(published|visible|active|enabled|listed)|status|visibility"),
    "hidden": re.compile(
        r"(is)?(hidden|hide|disabled|archived|draft|discontinued|inactive|unlisted|removed)"
    ),
}


class Flag(NamedTuple):
    field: str  # `visible` or `hidden`
    is_clear: bool  # if not, some of its cells may mean anything


def said(cell: Any, field: str) -> Any:
    """True or False for a cell of `visible`, `hidden` or `deleted`. One with no known word stays as it is."""
    return (_SHOWN if field == "visible" else TRUTH).get(str(cell).strip().lower(), cell)


@lru_cache(maxsize=10_000)
def field_named(name: str) -> str | None:
    """`visible` or `hidden`, if a column or key of this name often means that."""
    return next((field for field, names in _NAMES.items() if names.fullmatch(plain(name))), None)


def flag_of(name: str, cells: Iterable[Any]) -> Flag | None:
    """What a column or key with these cells seems to be. None unless its name and a word suggest a flag."""
    if not (field := field_named(name)):
        return None
    words = {str(cell).strip() for cell in cells if cell is not None} - {""}
    known = [type(said(word, field)) is bool for word in words]
    is_code = plain(name) in ("status", "visibility") and any(w.lstrip("-")[:1].isdigit() for w in words)
    return Flag(field, all(known) and not is_code) if any(known) else None
