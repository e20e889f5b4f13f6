"""When the trainer fits, and what."""

import math
import time

from stream_rec.live.model_details import applied_before
from stream_rec.roles.train.fitting import Fit, fit_digest
from stream_rec.settings import Settings
from stream_rec.store import Store
from stream_rec.store.snapshots import MODEL

_MIN_NEW_EVENTS = 20  # for a refit ahead of the schedule
_FLOOD_EVENTS, _FLOOD_SECONDS = 40_000, 60  # new between two turns; the longest wait for that to end


class Schedule:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._not_before = 0.0
        self._events, self._calm_at = math.inf, time.monotonic()

    def due(self) -> Fit | None:
        """Ask once in each turn."""
        events, controls = self._store.counters()["applied"], self._store.models.controls()
        if self._flooded(events) or controls.frozen:
            return None
        if time.monotonic() < self._not_before:
            return None
        return Fit.RESET if controls.reset else self._outdated(events)

    def rest(self, seconds: float) -> None:
        self._not_before = time.monotonic() + seconds

    def _flooded(self, events: int) -> bool:
        """A fit begun during a bulk load would be out of date when it ends, so it waits, but not for ever."""
        now, flood, self._events = time.monotonic(), events - self._events > _FLOOD_EVENTS, events
        if not flood or now - self._calm_at > _FLOOD_SECONDS:
            self._calm_at = now
        return now > self._calm_at

    def _outdated(self, events: int) -> Fit | None:
        training = self._settings.training
        manifest = self._store.snapshots.manifest(MODEL)
        details = manifest.details if manifest else {}

        def due(prefix: str, interval: float, growth: float) -> bool:
            then, age = applied_before(details, prefix), time.time() - details.get(f"{prefix}fitted_at", 0)
            early = events - then >= max(growth * then, _MIN_NEW_EVENTS)
            return early or (events != then and age >= interval)

        other_settings = details.get("settings") not in (None, fit_digest(self._settings))
        if other_settings or due("blend_", training.blend_interval_seconds, 2 * training.growth):
            return Fit.BLEND
        return Fit.VECTORS if due("", training.interval_seconds, training.growth) else None
