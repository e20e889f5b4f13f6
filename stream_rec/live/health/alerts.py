"""An open alert, as the status and the alerts topic show it."""

from dataclasses import asdict, dataclass
from typing import Any

_CRITICAL = {"worker_missing", "worker_waiting", "events_lost", "redis_down", "kafka_down", "redis_memory"}


@dataclass(frozen=True)
class Alert:
    alert: str
    subject: str
    message: str
    since: float

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"severity": "critical" if self.alert in _CRITICAL else "warning"}
