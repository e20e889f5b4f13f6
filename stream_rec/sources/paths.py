"""Dotted paths into nested records."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

ABSENT: Any = object()  # the record does not have the path, which is not the same as a null there


def follow(value: Any, steps: Iterable[str]) -> Any:
    """What lies at the end of the steps, or ABSENT.

    In an array, a step is a position from 0, or the `key` of one of its `{key, value}` objects.
    """
    for step in steps:
        if type(value) is dict:
            value = value.get(step, ABSENT)
        elif type(value) is list:
            value = _in_array(value, step)
        else:
            return None if value is None else ABSENT
    return value


def _in_array(array: list[Any], step: str) -> Any:
    if step.isdecimal():
        return array[int(step)] if int(step) < len(array) else ABSENT
    for entry in array:
        if type(entry) is dict and entry.get("key") == step:
            value = entry.get("value")
            if type(value) is dict:  # GA4 has a slot for each type, and fills one
                return next((slot for slot in value.values() if slot is not None), None)
            return value
    return ABSENT


def leaves(record: dict[str, Any], depth: int = 4) -> Iterator[tuple[str, Any]]:
    """Each value that is no object, with its path, down to a depth. Arrays are values."""
    for key, value in record.items():
        if type(value) is dict and depth > 1:
            yield from ((f"{key}.{path}", leaf) for path, leaf in leaves(value, depth - 1))
        else:
            yield str(key), value


def first_value(record: dict[str, Any], paths: Sequence[str]) -> Any:
    """The first value that is neither null nor empty text; failing that None, or ABSENT if no path is there.

    A key that itself holds dots, as the headers of a flattened export do, comes before the nested reading.
    """
    found = ABSENT
    for path in paths:
        value = record[path] if path in record else follow(record, path.split("."))
        if value is None or value == "":
            found = None
        elif value is not ABSENT:
            return value
    return found
