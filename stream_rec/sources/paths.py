"""Dotted paths into nested records."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, TypedDict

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


def shape_of(paths: Iterable[str]) -> Any:
    """A type as which msgspec decodes an object without the parts that none of these paths leads to."""
    keys: dict[str, Any] = dict.fromkeys(paths, Any)
    below = defaultdict(list)
    for first, _, rest in (path.partition(".") for path in keys):
        if first not in keys:
            below[first].append(rest)
    keys |= {key: shape_of(rests) | list | str | int | float | bool | None for key, rests in below.items()}
    return TypedDict("Shape", keys, total=False)  # type: ignore[operator]


class Cells:
    """What many records have at one place. Looking a path up in all at once costs a fifth of one by one."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values
        self._types = set(map(type, values))
        self._below: dict[str, Cells | None] = {}

    def first_values(self, paths: Iterable[str]) -> list[Any] | None:
        """Each record's `first_value`, with None for ABSENT. None if no record has any of the paths."""
        found = None
        for path in paths:
            for cells in (self.at(path), self._nested(path)) if "." in path else (self.at(path),):
                if cells is not None:
                    if all(found := filled(found, cells)):
                        return found
                    found = [None if cell == "" else cell for cell in found] if "" in found else found
        return found

    def at(self, step: str) -> list[Any] | None:
        """The values one step down, with None where there is none. None if no record has that step."""
        if list in self._types:
            return [None if (cell := follow(one, (step,))) is ABSENT else cell for one in self.values]
        return list(map(dict.get, self._objects, repeat(step))) if step in self._keys else None

    def _nested(self, path: str) -> list[Any] | None:
        first, dot, rest = path.partition(".")
        if not dot:
            return self.at(first)
        if first not in self._below:
            self._below[first] = Cells(values) if (values := self.at(first)) else None
        below = self._below[first]
        return below._nested(rest) if below else None

    @cached_property
    def _objects(self) -> list[dict[str, Any]]:
        return self.values if self._types == {dict} else [v if type(v) is dict else {} for v in self.values]

    @cached_property
    def _keys(self) -> set[str]:
        return set().union(*self._objects)


def filled(cells: list[Any] | None, others: list[Any]) -> list[Any]:
    """`cells`, with `others` in the place of each None."""
    return others if cells is None else [b if a is None else a for a, b in zip(cells, others, strict=True)]
