"""Bound the bytes that all senders together have on the embedded broker and not yet in Redis."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.file_lock import lock
from stream_rec.kafka.topics import TopicInfo

# The broker keeps 5 MiB a partition, and one user's records all go to one partition.
IN_FLIGHT_BYTES = 4 * 2**20
_SMALL_BYTES = 64 * 2**10


class Sent(NamedTuple):
    """Records of `size` bytes in all, which end at these offsets of these partitions."""

    size: int
    ends: dict[int, int]


class InFlight:
    """What is in flight on one topic, in a locked file. The embedded broker's senders share a machine."""

    def __init__(self, folder: Path, topic: TopicInfo, patience: float) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path = folder / f"{topic.name}.in-flight"
        self._identity, self._patience = topic.identity, patience

    @contextmanager
    def reserve(self, size: int, applied: Callable[[dict[int, int]], None]) -> Iterator[dict[int, int]]:
        """Hold the window until `size` more bytes fit. The body sends them, and fills in where they end.

        `applied(ends)` must return once ingest has passed those offsets, or raise.
        """
        while True:
            with self._locked() as entries:
                if not entries or size + sum(entry.size for entry in entries) <= IN_FLIGHT_BYTES:
                    ends: dict[int, int] = {}
                    try:
                        yield ends
                    finally:
                        small = entries.pop() if entries and entries[-1].size < _SMALL_BYTES else Sent(0, {})
                        entries.append(Sent(small.size + size, small.ends | ends))
                    return
                oldest = entries[0]
            applied(oldest.ends)  # unlocked, so that every sender waits by its own deadline
            with self._locked() as entries:
                if oldest in entries:
                    entries.remove(oldest)

    @contextmanager
    def _locked(self) -> Iterator[list[Sent]]:
        with self._path.open("a+") as file:
            if not lock(file, self._patience):
                raise KafkaUnavailable("Another sender is holding the embedded broker. Is it suspended?")
            file.seek(0)
            identity, stored = json.loads(file.read() or '["", []]')
            entries = [
                Sent(size, {int(partition): end for partition, end in ends.items()})
                for size, ends in (stored if identity == self._identity else [])
            ]
            try:
                yield entries
            finally:
                file.truncate(0)
                file.write(json.dumps([self._identity, entries]))
