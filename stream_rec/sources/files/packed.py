"""Many small objects, in a fraction of the memory that they take as a list."""

import pickle
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T")

_PAGE = 100  # values. Larger pages live long enough to keep the garbage collector busy


class Packed(Generic[T]):
    """Values that are only ever read in order. Each reading makes new copies, a page at a time."""

    def __init__(self, values: Iterable[T] = ()) -> None:
        self._pages: list[bytes] = []
        self._count = 0
        self.extend(values)

    def extend(self, values: Iterable[T]) -> None:
        values = iter(values)
        while page := list(islice(values, _PAGE)):
            self._pages.append(pickle.dumps(page, pickle.HIGHEST_PROTOCOL))
            self._count += len(page)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[T]:
        for page in self._pages:
            yield from pickle.loads(page)
