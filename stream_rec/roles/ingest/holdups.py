"""Whether ingest moves, and in words what holds it up."""

import math
import time
from collections.abc import Iterable, Mapping

from stream_rec.kafka.fetcher import Fetch
from stream_rec.kafka.topics import Partition

_SILENT_SECONDS = 2.0
_TRANSACTION_SECONDS = 5.0  # one that is open for less is only a batch on its way
_NAMED = 4


class Holdups:
    """Written by the thread that ingests, and read by the one that watches it. Times are monotonic."""

    def __init__(self) -> None:
        self.healthy_at = -math.inf  # when every partition last moved or had nothing new
        self.refused_at = -math.inf  # when Kafka or Redis last refused
        self.missing: list[str] = []  # input topics that do not exist
        self._error, self._error_at = "", -math.inf
        self._in_group = False
        self._moved_at: dict[Partition, float] = {}
        self._withheld: dict[Partition, int] = {}
        self._withheld_since: dict[tuple[Partition, int | None], float] = {}

    def assign(self, partitions: Iterable[Partition]) -> None:
        self._moved_at = {one: self._moved_at.get(one, self.healthy_at) for one in partitions}

    def moved(self, partitions: Iterable[Partition]) -> None:
        now = time.monotonic()
        self._moved_at = self._moved_at | dict.fromkeys(partitions, now)
        self.healthy_at = min(self._moved_at.values(), default=now)

    def refused(self, error: str) -> None:
        self._error = error
        self.refused_at = self._error_at = time.monotonic()

    def observe(self, fetch: Fetch, positions: Mapping[Partition, int]) -> None:
        now, self._in_group = time.monotonic(), fetch.assigned is not None
        if fetch.error:
            self._error, self._error_at = fetch.error, now
        if fetch.refused:
            self.refused_at = now
        if fetch.quiet or fetch.runs:
            places = ((one, positions.get(one)) for one in fetch.withheld)
            self._withheld_since = {place: self._withheld_since.get(place, now) for place in places}
            self._withheld = fetch.withheld

    def cause(self) -> str:
        """Why ingest does not move."""
        now = time.monotonic()
        if self._error_at > self.healthy_at and now - self._error_at < 15:  # longer than any one attempt
            return self._error
        if not self._in_group:
            return "The ingest group is being rebalanced, or the broker that coordinates it does not answer."
        if silent := [one for one, at in self._moved_at.items() if now - at > _SILENT_SECONDS]:
            return f"Nothing is heard from the leader of {_named(silent)}."
        return "Kafka has not answered yet."

    def partial(self) -> str | None:
        """Why some records cannot be read, although every partition answers."""
        if missing := self.missing:
            return f"The Kafka topic {missing[0]} has been deleted. Create it again."
        since, withheld = time.monotonic() - _TRANSACTION_SECONDS, self._withheld
        if held := [one for (one, _), at in self._withheld_since.items() if at < since and one in withheld]:
            return (
                f"An open transaction holds back {sum(withheld[one] for one in held):,} records of "
                f"{_named(held)}. If it does not end, see `kafka-transactions.sh find-hanging`."
            )
        return None


def _named(partitions: list[Partition]) -> str:
    names = ", ".join(f"{topic}[{number}]" for topic, number in sorted(partitions)[:_NAMED])
    return names + (f" and {len(partitions) - _NAMED} more" if len(partitions) > _NAMED else "")
