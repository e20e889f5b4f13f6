"""When each alert is due. No I/O, and no clock but the readings' own."""

import math
import statistics
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from stream_rec.live.health.reading import Reading, family
from stream_rec.live.health.workers import census
from stream_rec.live.model_details import applied_before
from stream_rec.roles.monitor.alert_book import Findings, Key
from stream_rec.roles.monitor.window import Window, taken_in
from stream_rec.settings import Settings

_BACKLOG_SECONDS = 5  # a backlog that is less work than this is only a batch on its way
_BURST_SHARE = 0.01
_FLAGGED_USERS = 10  # in one window
_BOT_SHARE, _BOT_EVENTS = 0.1, 100
_LOSS_WINDOWS = 10  # how long a loss stays on show
_MEMORY_SLACK = 0.05
_STALE_REFITS = 3
_BLOCK_SAMPLES, _MIN_BLOCKS, _MAX_BLOCKS, _STANDARD_ERRORS = 500, 4, 30, 4

_Verdicts = Iterator[tuple[Key, str]]


@dataclass
class Memory:
    """What the rules must not forget when a monitor restarts. It is kept in Redis as JSON."""

    lost: int = 0
    lost_lately: int = 0
    lost_at: float = 0.0
    accuracy: list[list[float]] = field(default_factory=list)  # (time, samples, hits) at each block's end


class Rules:
    """Thresholds are lower for clearing than for raising, so that an alert does not flap."""

    def __init__(self, settings: Settings, memory: Memory) -> None:
        self._settings, self._limits = settings, settings.monitoring
        self.memory = memory
        self._fitted: tuple[int, float] | None = None  # a version, and when it last had every event

    def judge(self, window: Window, raised: Container[Key], heard_since: float) -> Findings:
        """`heard_since` is the time from which Redis has been taking heartbeats without a break."""
        now = window.readings[-1]
        return dict(
            [
                *self._workers(now, heard_since),
                *self._backlogs(window, raised),
                *self._dead_letters(window, raised),
                *self._bots(window, raised),
                *self._model(now),
                self._loss(now),
                self._redis_memory(now, raised),
                self._accuracy(now),
            ]
        )

    def _workers(self, now: Reading, heard_since: float) -> _Verdicts:
        settled = now.at - heard_since > self._limits.silent_seconds
        for role, count in census(now.beats, self._limits, now.at).items():
            yield ("worker_waiting", role), self._lasting_wait(count["processes"], now.at)
            if count["running"] >= count["expected"]:
                yield ("worker_missing", role), ""
            elif settled:
                missed = [
                    f" Process {one['pid']} on {one['host']} is {one['state']}."
                    for one in count["processes"][count["running"] :]
                ]
                message = f"{count['running']} of {count['expected']} {role} workers running."
                yield ("worker_missing", role), message + "".join(missed[:3])

    def _lasting_wait(self, processes: list[dict[str, Any]], now: float) -> str:
        for one in processes:
            if one["waiting"] and (seconds := now - one["waiting"]["since"]) > self._limits.silent_seconds:
                who = f"Process {one['pid']} on {one['host']}"
                return f"{who} has waited for {seconds:.0f} s. {one['waiting']['cause']}"
        return ""

    def _backlogs(self, window: Window, raised: Container[Key]) -> _Verdicts:
        growth = window.growth()
        stages: list[tuple[str, str, Callable[[Reading], int | None], int]] = [
            ("ingest", "records wait in Kafka", lambda reading: reading.lag, taken_in(growth)),
            ("rank", "users wait for a list", lambda reading: reading.queue["changed"], growth["latency"]),
        ]
        for stage, what, size_of, done in stages:
            key, sizes = ("lag_growing", stage), [size_of(reading) for reading in window.readings]
            known = [size for size in sizes if size is not None]
            if sizes[-1] is None:
                continue
            floor = max(self._limits.lag_records, _BACKLOG_SECONDS * done / max(window.span, 1e-3))
            if known[-1] < floor / 2:
                yield key, ""
            elif key in raised or (window.full and known[-1] >= max(floor, known[0]) and min(known) > 0):
                yield key, f"{known[-1]:,} {what}, against {known[0]:,} {window.span:.0f} s ago."

    def _dead_letters(self, window: Window, raised: Container[Key]) -> _Verdicts:
        key, growth = ("dead_letters", ""), window.growth()
        rejected = growth["rejected"] + growth["items_rejected"]
        limit = max(self._limits.dead_letters, _BURST_SHARE * taken_in(growth))
        if rejected >= (limit / 2 if key in raised else limit):
            codes = family(growth, "rejected") | {"items": growth["items_rejected"]}
            message = f"{rejected:,} records rejected in {window.span:.0f} s"
            yield (
                key,
                f"{message}, mostly {max(codes, key=codes.__getitem__)}. See `stream-rec dead-letters`.",
            )
        elif window.full:
            yield key, ""

    def _bots(self, window: Window, raised: Container[Key]) -> _Verdicts:
        """Many users flagged at once point to the app, and so does much traffic from ids that are flagged."""
        growth, span = window.growth(), f"{window.span:.0f} s"
        surge = (
            f"{growth['bot_users']:,} users were flagged as bots in {span}. If they are people, a release "
        )
        surge += "may be sending events too often: raise the signals.bot_* limits, which lifts their flags."
        shared = f"{growth['bot']:,} of {growth['applied']:,} events in {span} came from ids that act faster "
        shared += (
            "than a person. Do many visitors share one user_id, such as `anonymous`? Give each their own."
        )
        for name, amount, limit, message in (
            ("bots_surging", growth["bot_users"], _FLAGGED_USERS, surge),
            ("shared_user_id", growth["bot"], max(_BOT_EVENTS, _BOT_SHARE * growth["applied"]), shared),
        ):
            if amount >= (limit / 2 if (name, "") in raised else limit):
                yield (name, ""), message
            elif window.full:
                yield (name, ""), ""

    def _model(self, now: Reading) -> _Verdicts:
        yield ("model_failed", ""), now.fit_error or ""
        version, unfitted = now.model.get("version", 0), now.counters["applied"] - applied_before(now.model)
        unfitted = 0 if now.frozen else unfitted  # a frozen model is meant to age
        if self._fitted is None or self._fitted[0] != version or unfitted <= 0:
            self._fitted = (version, now.at)
        fit_seconds = now.model.get("info", {}).get("fit_seconds", 0)
        limit = _STALE_REFITS * (self._settings.training.interval_seconds + fit_seconds)
        if unfitted <= 0 or now.at - now.model.get("fitted_at", 0) < limit:
            yield ("model_stale", ""), ""
        elif now.at - self._fitted[1] >= limit:
            yield ("model_stale", ""), f"No refit for over {limit:.0f} s, with {unfitted:,} new events."

    def _loss(self, now: Reading) -> tuple[Key, str]:
        memory, lost = self.memory, now.counters["lost"]
        if now.at - memory.lost_at > _LOSS_WINDOWS * self._limits.window_seconds:
            memory.lost_lately = 0
        if lost > memory.lost:
            memory.lost_lately, memory.lost_at = memory.lost_lately + lost - memory.lost, now.at
        memory.lost = lost
        message = f"Kafka's retention removed {memory.lost_lately:,} records before ingest read them."
        return ("events_lost", ""), message if memory.lost_lately else ""

    def _redis_memory(self, now: Reading, raised: Container[Key]) -> tuple[Key, str]:
        key, share = ("redis_memory", ""), now.memory_share or 0
        limit = self._limits.memory_share * (1 - _MEMORY_SLACK * (key in raised))
        return (
            key,
            f"Redis uses {share:.0%} of its maxmemory. Ingest pauses at 100%." if share >= limit else "",
        )

    def _accuracy(self, now: Reading) -> tuple[Key, str]:
        """The latest block of samples against the median of those before it."""
        key, marks = ("accuracy_falling", ""), self.memory.accuracy
        at, samples, hits = mark = [now.at, now.counters["live_samples"], now.counters["live_hits"]]
        if marks and (samples < marks[-1][1] or hits < marks[-1][2]):
            marks.clear()  # Redis was restored or emptied
        if not marks or (
            samples - marks[-1][1] >= _BLOCK_SAMPLES and at - marks[-1][0] >= self._limits.window_seconds
        ):
            marks[:] = [*marks[-_MAX_BLOCKS:], mark]
        rates = [(end[2] - start[2]) / (end[1] - start[1]) for start, end in pairwise(marks)]
        if len(rates) < _MIN_BLOCKS:
            return key, ""
        usual = statistics.median(rates[:-1])
        noise = _STANDARD_ERRORS * math.sqrt(usual * (1 - usual) / (marks[-1][1] - marks[-2][1]))
        falling = usual - rates[-1] > max(usual * self._limits.accuracy_drop, noise)
        return key, f"Live accuracy is {rates[-1]:.1%}, against a usual {usual:.1%}." if falling else ""
