"""The monitor role: reads the totals every few seconds, and writes the metrics and alerts topics."""

import math
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import asdict
from typing import Any

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.json_topics import JsonWriter
from stream_rec.live.catalogue import read_items
from stream_rec.live.health import VERSION
from stream_rec.live.health.experiments import summarise
from stream_rec.live.health.feeds import feed_totals
from stream_rec.live.health.pulse import Pulse
from stream_rec.live.health.reading import Reading
from stream_rec.live.health.status import KAFKA_SECONDS, NOTE, Status
from stream_rec.live.health.workers import forgotten
from stream_rec.live.shared_settings.following import LiveSettings
from stream_rec.roles.monitor.alert_book import AlertBook, Key
from stream_rec.roles.monitor.leadership import Leadership
from stream_rec.roles.monitor.rules import Memory, Rules
from stream_rec.roles.monitor.topic_watch import TopicWatch
from stream_rec.roles.monitor.window import Window
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable

_OUTAGE_TURNS = 3
_TRENDING = 10


class Reporter:
    """One spell of one monitor as the leader."""

    def __init__(self, settings: Settings, store: Store, name: str) -> None:
        self._settings, self._store, self._name = settings, store, name
        self._status = Status(settings, store)
        self._writer = JsonWriter(settings)
        self._alerts = AlertBook(settings, self._writer)
        self._window = Window(settings.monitoring.window_seconds)
        self._rules: Rules | None = None
        self._topics = TopicWatch()
        self._heard_since, self._turned_at = math.inf, time.monotonic()
        self._failures: Counter[str] = Counter()  # turns in a row, by alert
        self._experiment: tuple[int, dict[str, Any]] | None = None  # as of so many events

    def use(self, settings: Settings) -> None:
        """Take up changed live settings. The window and the open alerts carry on."""
        self._settings, self._status = settings, Status(settings, self._store)
        self._rules = self._rules and Rules(settings, self._rules.memory)
        self._experiment = None

    def turn(self, leadership: Leadership) -> None:
        """Whichever of Redis and Kafka answers gets the report."""
        record: dict[str, Any] = {"version": VERSION, "monitor": self._name, "at": round(time.time(), 3)}
        if time.monotonic() - self._turned_at > leadership.seconds:
            self._alerts.doubt()  # another monitor may have led meanwhile
        fault, self._turned_at = leadership.refusal, time.monotonic()
        self._heard_since = math.inf if fault else min(self._heard_since, time.time())
        try:
            record |= self._measure()
        except Unavailable as error:
            fault, self._heard_since = str(error), math.inf
        self._note_outage(("redis_down", ""), fault)
        try:
            if leadership.undisputed:
                self._alerts.announce()
            self._writer.write(self._settings.topics.metrics, [record | {"alerts": self._open_alerts()}])
        except KafkaUnavailable as error:
            self._note_outage(("kafka_down", ""), str(error))
        else:
            self._note_outage(("kafka_down", ""), None)
        if self._rules and not fault:
            note = {
                "at": record["at"],
                "valid_until": time.time() + leadership.seconds + self._settings.monitoring.silent_seconds,
                "recent": record["recent"],
                "alerts": self._open_alerts(),
                "memory": asdict(self._rules.memory),
            }
            self._store.set_note(NOTE, note)

    def _measure(self) -> dict[str, Any]:
        if self._rules is None:
            self._store.open()
            self._rules = Rules(self._settings, Memory(**(self._store.note(NOTE) or {}).get("memory", {})))
        reading = self._status.reading()
        self._window.add(reading)
        self._alerts.update(self._rules.judge(self._window, self._alerts.open, self._heard_since), reading.at)
        self._alerts.update(self._topics.judge(self._settings, reading.lag is not None), reading.at)
        self._store.workers.remove(forgotten(reading.beats, self._settings.monitoring, reading.at))
        return reading.totals(self._settings) | {
            "recent": self._window.recent(),
            **self._click_through(reading),
            "trending": self._trending(),
        }

    def _click_through(self, reading: Reading) -> dict[str, Any]:
        """Without the positions, which are most of the bytes. Only new events can change it."""
        events = reading.counters["applied"]
        if self._experiment is None or self._experiment[0] != events:
            shards = self._store.feedback(self._settings.experiment.name)
            found = summarise(self._settings, shards)
            for variant in found["variants"].values():
                del variant["positions"]
            self._experiment = events, {"experiment": found, "feeds": feed_totals(self._settings, shards)}
        return self._experiment[1]

    def _trending(self) -> list[dict[str, Any]]:
        [cached] = self._store.lists.read([self._store.keys.trending])
        if cached is None:
            return []
        item_ids = cached.items[:_TRENDING]
        return [
            {
                "item_id": item_id,
                "title": item.title[:200] if item and item.title else None,
                "score": round(score, 4),
            }
            for item_id, item, score in zip(
                item_ids, read_items(self._store, item_ids), cached.scores, strict=False
            )
        ]

    def _note_outage(self, key: Key, fault: str | None) -> None:
        self._failures[key[0]] = self._failures[key[0]] + 1 if fault else 0
        if not fault or self._failures[key[0]] >= _OUTAGE_TURNS:
            self._alerts.update({key: fault or ""}, time.time())

    def _open_alerts(self) -> list[dict[str, Any]]:
        return [alert.as_dict() for alert in self._alerts.open.values()]


def run(settings: Settings, stop: threading.Event, pulse: Pulse) -> None:
    """Report until `stop` is set. Outages of Redis or Kafka are reported, even at the start."""
    # A turn must end before the lease does, even when Kafka is silent.
    impatient = settings.kafka_options.model_copy(update={"timeout_seconds": KAFKA_SECONDS})
    settings = settings.model_copy(update={"kafka_options": impatient})
    with closing(Store(settings)) as store, closing(Leadership(settings, store, pulse.name)) as leadership:
        reporter: Reporter | None = None
        shared = LiveSettings(settings, store, pulse)

        def rebuild(changed: Settings) -> None:
            if reporter:
                reporter.use(changed)

        while not stop.is_set():
            began = time.monotonic()
            if not leadership.refusal:  # a silent Redis must not make the turn any longer
                with suppress(Unavailable):
                    shared.follow(rebuild)
            pulse.beat(leading=leadership.leading)
            if not leadership.renew():
                reporter = None
            else:
                reporter = reporter or Reporter(shared.current, store, pulse.name)
                with suppress(Unavailable):  # the next turn reports it
                    reporter.turn(leadership)
            shared.wait(stop, began + settings.monitoring.interval_seconds - time.monotonic(), rebuild)
