"""Metrics, alerts and probes."""

from pydantic import Field

from stream_rec.settings.section import Section


class MonitoringSettings(Section):
    interval_seconds: float = Field(default=2, gt=0, description="Time between records on the metrics topic.")
