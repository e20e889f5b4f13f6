"""Alerts, each raised once and cleared once. The alerts topic is the record of which are open."""

import logging
from collections import deque
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.json_topics import JsonTail, JsonWriter
from stream_rec.live.health import VERSION
from stream_rec.live.health.alerts import Alert
from stream_rec.settings import Settings

log = logging.getLogger(__name__)

_RECORDS = 10_000  # read back at a takeover, and held back during an outage of Kafka

Key = tuple[str, str]  # an alert's name and subject
# For each alert, what is wrong, or "" if nothing is. One that cannot be judged yet is left out.
Findings = Mapping[Key, str]


class AlertBook:
    """The open alerts, as the leading monitor sees them. Make a new one on taking the lead."""

    def __init__(self, settings: Settings, writer: JsonWriter) -> None:
        self._settings, self._writer = settings, writer
        self.open: dict[Key, Alert] = {}
        self._unsent: deque[dict[str, Any]] = deque(maxlen=_RECORDS)
        self._on_topic: dict[Key, Alert] | None = None  # None until read

    def update(self, findings: Findings, now: float) -> None:
        for key, message in findings.items():
            if message and key in self.open:
                self.open[key] = replace(self.open[key], message=message)
            elif message:
                self.open[key] = Alert(*key, message, round(now, 3))
                self._note(self.open[key], "raised", now)
            elif key in self.open:
                self._note(self.open.pop(key), "cleared", now)

    def announce(self) -> None:
        """Write the changes that the topic lacks. After KafkaUnavailable they wait for the next call."""
        if self._on_topic is None:
            self._catch_up()
        while self._unsent and self._on_topic is not None:
            record = self._unsent[0]
            if ((record["alert"], record["subject"]) in self._on_topic) != (record["state"] == "raised"):
                try:
                    self._writer.write(self._settings.topics.alerts, [record])
                except KafkaUnavailable:
                    self.doubt()
                    raise
                _apply(record, self._on_topic)
            self._unsent.popleft()

    def doubt(self) -> None:
        """Read the topic again before writing to it."""
        self._on_topic = None

    def _catch_up(self) -> None:
        """What is open is what the topic says, whoever wrote it, with the changes not yet sent."""
        on_topic: dict[Key, Alert] = {}
        with closing(JsonTail(self._settings, self._settings.topics.alerts, _RECORDS)) as tail:
            for record in tail.backlog():
                _apply(record, on_topic)
        self._on_topic, self.open = on_topic, dict(on_topic)
        for record in self._unsent:
            _apply(record, self.open)

    def _note(self, alert: Alert, state: str, now: float) -> None:
        self._unsent.append({"version": VERSION, "at": round(now, 3), "state": state} | alert.as_dict())
        level = logging.WARNING if state == "raised" else logging.INFO
        fields = {"alert": alert.alert, "subject": alert.subject, "state": state}
        log.log(level, "Alert %s: %s", state, alert.message, extra={"fields": fields})


def _apply(record: Mapping[str, Any], alerts: dict[Key, Alert]) -> None:
    match record:
        case {"state": "raised", "alert": str(name), "subject": str(subject), "message": str(message)}:
            alerts.setdefault((name, subject), Alert(name, subject, message, record.get("since", 0)))
        case {"state": "cleared", "alert": str(name), "subject": str(subject)}:
            alerts.pop((name, subject), None)
