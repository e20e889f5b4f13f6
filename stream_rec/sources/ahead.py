"""Work one step ahead in another thread."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
_END: Any = object()


def ahead(values: Iterable[T]) -> Iterator[T]:
    """The same values and errors, each made while the caller uses the one before.

    That saves time where either side waits for a server, or works in a library that frees the GIL.
    """
    source = iter(values)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, source, _END)
        while (value := coming.result()) is not _END:
            coming = thread.submit(next, source, _END)
            yield value
