"""Metrics, alerts, probes and logs."""

from typing import Annotated, Literal

from pydantic import Field

from stream_rec.settings.section import Section

WorkerRole = Literal["ingest", "rank", "train", "monitor"]
Role = Literal[WorkerRole, "serve"]


class MonitoringSettings(Section):
    label: str = Field(
        default="", max_length=200, description="Shown atop the console and `top`, such as `staging`."
    )
    interval_seconds: float = Field(
        default=2, ge=0.05, le=10, description="Seconds between records on the metrics topic."
    )
    window_seconds: float = Field(
        default=30,
        gt=0,
        le=3600,
        description="Seconds that recent figures, and the alerts on them, look back.",
    )
    workers: dict[Role, Annotated[int, Field(ge=0)]] = Field(
        default={},
        description="The processes that each role should have, such as `{ingest = 4}`. For a role left out: "
        "the most that lately ran at once, and at least one `ingest`, `rank` and `train`.",
    )
    silent_seconds: float = Field(
        default=15,
        ge=3,
        description="Seconds without progress after which a worker is not ready, and missed.",
    )
    forget_worker_seconds: float = Field(
        default=900, gt=0, description="Seconds after which a worker that is gone is no longer missed."
    )
    lag_records: int = Field(default=1000, ge=1, description="The smallest backlog that can raise an alert.")
    dead_letters: int = Field(
        default=50,
        ge=1,
        description="Rejected records in one window that make a burst, if 1% of all or more.",
    )
    memory_share: float = Field(
        default=0.85, gt=0, le=1, description="The share of Redis's `maxmemory` that raises an alert."
    )
    accuracy_drop: float = Field(
        default=0.3,
        gt=0,
        lt=1,
        description="The share of its usual live accuracy whose loss raises an alert.",
    )
    probe_host: str = Field(
        default="127.0.0.1", description="The address on which workers answer probes and Prometheus."
    )
    probe_ports: dict[WorkerRole, Annotated[int, Field(ge=0, le=65535)]] = Field(
        default={},
        description="Each role's port for that, such as `{ingest = 9101}`. "
        "For a role left out: any free port, which `status` shows.",
    )
    log_format: Literal["auto", "json", "text"] = Field(
        default="auto", description="The form of log lines. `auto` is text on a terminal and JSON elsewhere."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        default="info", description="The least important of our own log lines to write."
    )
