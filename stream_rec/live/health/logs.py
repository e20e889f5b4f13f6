"""Log lines on standard error: JSON for collectors, text for people."""

import json
import logging
import sys
from datetime import UTC, datetime

from stream_rec.settings import Settings


class JsonFormatter(logging.Formatter):
    """One object a line. What a call passes as `extra={"fields": {...}}` is added to it."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def configure(settings: Settings) -> None:
    """Libraries stay at warnings whatever the level, since their debug lines quote keys and records."""
    chosen = settings.monitoring.log_format
    handler = logging.StreamHandler()
    if chosen == "text" or (chosen == "auto" and sys.stderr.isatty()):
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S"))
    else:
        handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("stream_rec").setLevel(settings.monitoring.log_level.upper())
    logging.captureWarnings(True)
