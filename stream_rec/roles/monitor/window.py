"""Rates, percentiles and shares, from how the totals have moved lately."""

import math
from collections import ChainMap, Counter, deque
from typing import Any

from stream_rec.live.health.reading import OUTCOMES, Reading, family
from stream_rec.schema.latency import LATENCY_MILLIS


class Window:
    """The readings of the last `seconds`, and the one before them."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.readings: deque[Reading] = deque()

    def add(self, reading: Reading) -> None:
        readings = self.readings
        if readings and (taken_in(reading.counters) < taken_in(readings[-1].counters)):
            readings.clear()  # Redis was restored or emptied
        readings.append(reading)
        while len(readings) > 2 and reading.at - readings[1].at >= self.seconds:
            readings.popleft()

    @property
    def span(self) -> float:
        return self.readings[-1].at - self.readings[0].at

    @property
    def full(self) -> bool:
        return self.span >= self.seconds

    def growth(self) -> Counter[str]:
        return self.readings[-1].counters - self.readings[0].counters

    def _read(self) -> Counter[str]:
        """How far the offsets have moved, by topic. A partition counts from the first reading that has it."""
        first = ChainMap(*(reading.offsets for reading in self.readings))
        read: Counter[str] = Counter()
        for partition_id, offset in self.readings[-1].offsets.items():
            read[partition_id.partition(":")[0]] += max(offset - first[partition_id], 0)
        return read

    def recent(self) -> dict[str, Any]:
        """Events and lists a second are since the reading before, and the rest is over the window.

        A figure is None where nothing happened.
        """
        last, before = self.readings[-1], self.readings[max(len(self.readings) - 2, 0)]
        step, growth = last.counters - before.counters, self.growth()
        waits = {float(bound): count for bound, count in family(growth, "latency").items()}
        return {
            "seconds": round(self.span, 1),
            "events_per_second": ratio(taken_in(step), last.at - before.at, 1),
            "lists_per_second": ratio(step["lists"] - step["lists:similar"], last.at - before.at, 1),
            "records_per_second": {topic: ratio(read, self.span, 2) for topic, read in self._read().items()},
            "latency_ms": {f"p{rank}": percentile(waits, rank / 100) for rank in (50, 90, 99)},
            "fallback_share": ratio(
                growth["served:trending"], growth["served:trending"] + growth["served:personal"]
            ),
            "accuracy": {
                "samples": growth["live_samples"],
                "hit_rate": ratio(growth["live_hits"], growth["live_samples"]),
                "trending_hit_rate": ratio(growth["live_trending_hits"], growth["live_samples"]),
            },
        }


def taken_in(counters: Counter[str]) -> int:
    return sum(counters[outcome] for outcome in OUTCOMES)


def ratio(part: float, whole: float, digits: int = 4) -> float | None:
    return round(part / whole, digits) if whole > 0 else None


def percentile(counts: dict[float, int], share: float) -> float | None:
    """From counts by their bucket's upper bound, spread evenly within it. The last one gives its start."""
    left, lower = share * sum(counts.values()), 0.0
    for upper in LATENCY_MILLIS:
        count = counts.get(upper, 0)
        if count and left <= count:
            return lower if upper == math.inf else round(lower + (upper - lower) * left / count, 1)
        left, lower = left - count, upper
    return None
