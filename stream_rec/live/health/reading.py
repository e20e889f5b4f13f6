"""One look at what Redis holds about the system, and the totals that follow from it."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from stream_rec.live.health.workers import census
from stream_rec.settings import Settings
from stream_rec.store import Store
from stream_rec.store.snapshots import MODEL

OUTCOMES = ("applied", "duplicate", "rejected")


@dataclass(frozen=True)
class Reading:
    at: float
    lag: int | None  # None while Kafka does not answer
    counters: Counter[str]
    queue: dict[str, int]
    model: dict[str, Any]  # the live snapshot's details; empty before the first fit
    fit_error: str | None
    memory: list[tuple[int, int]]
    beats: dict[str, dict[str, Any]]
    frozen: bool = False
    offsets: dict[str, int] = field(default_factory=dict)  # applied, by partition id

    @classmethod
    def take(cls, store: Store, lag: int | None) -> "Reading":
        """Measure `lag` first: at 0, the totals then hold everything that was sent before the call."""
        manifest = store.snapshots.manifest(MODEL)
        return cls(
            lag=lag,
            counters=store.counters(),
            queue=store.queue.backlog(),
            model=manifest.details if manifest else {},
            fit_error=(store.note("fit") or {}).get("error"),
            memory=store.memory(),
            beats=store.workers.read(),
            frozen=store.models.controls().frozen,
            offsets=store.progress.read(),
            at=time.time(),
        )

    @property
    def memory_share(self) -> float | None:
        """Of the fullest primary that has a limit."""
        return max((used / limit for used, limit in self.memory if limit), default=None)

    def totals(self, settings: Settings) -> dict[str, Any]:
        """The part that the status and the records of the metrics topic have in common."""
        counters, model = self.counters, self.model
        applied, duplicate = family(counters, "applied"), family(counters, "duplicate")
        outcomes = (*OUTCOMES, "ignored") if settings.sources or counters["ignored"] else OUTCOMES
        return {
            "at": round(self.at, 3),
            "label": settings.monitoring.label,
            "lag": self.lag,
            "events": {outcome: counters[outcome] for outcome in outcomes},
            "events_by_type": {
                name: {"applied": applied.get(name, 0), "duplicate": duplicate.get(name, 0)}
                for name in sorted(applied | duplicate)
            },
            "rejections": family(counters, "rejected"),
            "bot_events": counters["bot"],
            "flagged_users": counters["bot_users"],
            "retracted_events": counters["retracted"],
            "lost_events": counters["lost"],
            "expired_users": counters["expired"],
            "items": {"applied": counters["items_applied"], "rejected": counters["items_rejected"]},
            "users_waiting": self.queue["changed"],
            "lists_written": family(counters, "lists"),
            "refresh": {"users": counters["refreshed"], "cpu_seconds": counters["refresh_micros"] / 1e6},
            "lists_served": family(counters, "served"),
            "model": {
                "version": model.get("version", 0),
                "age_seconds": round(self.at - model["fitted_at"], 1) if model else None,
                "fit_seconds": model.get("info", {}).get("fit_seconds"),
                "events": model.get("events", 0),
                "weights": _weights(settings, model),
                "pinned": bool(settings.ranking.weights),
                "frozen": self.frozen,
                "examples": model.get("info", {}).get("examples", 0),
                "error": self.fit_error,
            },
            "redis": {
                "used_bytes": sum(used for used, _ in self.memory),
                "limit_bytes": sum(limit for _, limit in self.memory) or None,
                "fullest_share": self.memory_share and round(self.memory_share, 4),
            },
            "workers": census(self.beats, settings.monitoring, self.at),
        }


def family(counters: Counter[str], name: str) -> dict[str, int]:
    """The totals called `<name>:<member>`, by member."""
    prefix = f"{name}:"
    return {key.removeprefix(prefix): counters[key] for key in sorted(counters) if key.startswith(prefix)}


def _weights(settings: Settings, model: dict[str, Any]) -> dict[str, float]:
    weights = settings.ranking.weights or model.get("weights", {})
    total = sum(weights.values()) or 1
    return {scorer: round(weight / total, 4) for scorer, weight in weights.items()}
