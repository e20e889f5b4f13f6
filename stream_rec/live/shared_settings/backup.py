"""The copy of the live settings in Kafka, from which an emptied Redis gets them back."""

import logging
import threading
from contextlib import closing, suppress

import msgspec
from msgspec.structs import replace

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import KafkaDenied, KafkaUnavailable
from stream_rec.kafka.json_topics import JsonTail, JsonWriter
from stream_rec.live.shared_settings.record import Record, change_record, read_record
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable

log = logging.getLogger(__name__)

_SAVE_SECONDS = 1


class Backup:
    """A deployment may lack the topic, or the right to use it. `missing` then says so, and nothing fails."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store, self._topic = settings, store, settings.topics.settings
        self._saved = Record()
        self.missing: str | None = None

    def restore(self) -> None:
        """Give Redis back what it has lost. Call before reading any event. Raises KafkaUnavailable."""
        try:
            with closing(JsonTail(self._settings, self._topic, None)) as tail:
                for document in tail.backlog():
                    with suppress(msgspec.ValidationError):  # written by something else
                        record = msgspec.convert(document, Record)
                        self._saved = record if record.revision >= self._saved.revision else self._saved
        except StreamRecError as error:
            self._note_missing(error)
        change_record(self._store, lambda stored: replace(stored.knowing(self._saved), confirmed=True))

    def save(self) -> None:
        """Copy the record if it has changed. Call after `restore`. Raises KafkaUnavailable."""
        # Compaction keeps the last record written, so a writer that was overtaken writes again.
        while not self.missing and (record := read_record(self._store)).confirmed and record != self._saved:
            try:
                JsonWriter(self._settings).write(self._topic, [record])
                self._saved = record
            except StreamRecError as error:
                self._note_missing(error)

    def keep_saving(self, stop: threading.Event) -> None:
        """Until `stop`, through any outage."""
        while not self.missing and not stop.wait(_SAVE_SECONDS):
            with suppress(Unavailable, KafkaUnavailable):
                self.save()
        if self.missing:
            log.warning("%s", self.missing)

    def _note_missing(self, error: StreamRecError) -> None:
        if isinstance(error, Unavailable | KafkaUnavailable) and not isinstance(error, KafkaDenied):
            raise error
        self.missing = (
            f"The live settings have no copy in {self._topic}, so a rebuild of Redis would start from the "
            f"roles' own settings. {error}"
        )
