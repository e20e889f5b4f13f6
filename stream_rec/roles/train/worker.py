"""The trainer: refits the model on a schedule, writes checkpoints, and expires idle profiles."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from stream_rec.engine.ranking.model import Model
from stream_rec.engine.training.fit import FitError, learn
from stream_rec.errors import StreamRecError
from stream_rec.live.catalogue import scan_items
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.live.health.pulse import Pulse
from stream_rec.live.history import load_history
from stream_rec.live.pacing import Every, keep_trying
from stream_rec.roles.train.expiry import expire
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable
from stream_rec.store.coordination import Lease
from stream_rec.store.snapshots import MODEL

log = logging.getLogger(__name__)

_LEASE_SECONDS = 15
_MIN_NEW_EVENTS = 20  # for a refit ahead of the schedule
_FLOOD_EVENTS, _FLOOD_SECONDS = 40_000, 60  # new between two turns; the longest wait for that to end
_RETRY_SECONDS = 60
_LIVE_SECONDS = 60


def refit(settings: Settings, store: Store, blend: bool) -> dict[str, Any]:
    """Fit and publish. Returns the model's details, as `status` shows them. The caller holds the lease.

    A failure publishes nothing, and is noted for the monitor.
    """
    events = store.counters()["applied"]
    follows, arrays = store.snapshots.load(MODEL) or (None, None)
    previous = Model.from_arrays(arrays) if arrays else None
    history = load_history(settings, store)[0]
    catalogue = [item for page in scan_items(store) for item in page] if blend else []
    try:
        model = learn(history, catalogue, settings, previous, blend)
    except Exception as error:
        reason = str(error) if isinstance(error, FitError) else f"The fit failed: {type(error).__name__}"
        store.set_note("fit", {"failed_at": time.time(), "error": reason})
        raise FitError(reason) from error
    details = (follows.details if follows else {}) | {
        "version": model.version,
        "fitted_at": model.fitted_at,
        "events": events,
        "weights": model.blend_weights(),
        "info": model.info,
    }
    if blend:
        details |= {"blend_fitted_at": model.fitted_at, "blend_events": events}
    if not store.snapshots.publish(MODEL, model.to_arrays(), details, follows):
        raise StreamRecError("Another model went live during this fit, so this one was dropped.")
    store.set_note("fit", None)
    store.progress.announce({})
    return details


def train_now(
    settings: Settings, store: Store, on_step: Callable[[str], None] = lambda step: None
) -> dict[str, Any]:
    """Refit the factors and the blend, and return once the running workers use them."""
    lease = store.lease(MODEL, _LEASE_SECONDS)
    while not lease.acquire():
        on_step("Waiting for the trainer to finish its own fit")
        time.sleep(0.1)
    on_step("Fitting")
    details = _holding(lease, lambda: refit(settings, store, blend=True), lambda: True)
    on_step("Waiting for the workers to load the model")
    deadline = time.monotonic() + _LIVE_SECONDS
    while any(
        beat.get("model", details["version"]) < details["version"]
        and time.time() - beat["at"] < settings.monitoring.silent_seconds
        for beat in store.workers.read().values()
    ):
        if time.monotonic() > deadline:
            raise StreamRecError(
                "The model is published, but a worker has not loaded it. See `stream-rec status`."
            )
        time.sleep(0.05)
    return details


def _holding(lease: Lease, job: Callable[[], Any], carry_on: Callable[[], bool]) -> Any:
    """Run a job in a thread while renewing its lease. If `carry_on` says no, abandon it and give None."""
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    while wait([future], timeout=0.5).not_done:
        try:
            lease.acquire()
            if not carry_on():
                break
        except Unavailable:
            pass  # the job meets the outage itself, if that lasts
    lease.release()
    return future.result() if future.done() else None


class Trainer:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._lease = store.lease(MODEL, _LEASE_SECONDS)
        self._checkpoints = Checkpoints(settings, store)
        self._expiry = Every(min(3600, settings.privacy.idle_days * 86400 / 10))
        self._not_before = 0.0
        self._events, self._calm_at = math.inf, time.monotonic()

    def turn(self, carry_on: Callable[[], bool]) -> None:
        """Do what is due, unless another trainer is at work. Calls `carry_on` twice a second meanwhile."""
        if self._lease.acquire():
            _holding(self._lease, self._work, carry_on)

    def _work(self) -> None:
        self._checkpoints.maintain()
        if self._expiry.due():
            expire(self._settings, self._store)
        events = self._store.counters()["applied"]
        factors, blend = self._due(events)
        if self._flooded(events) or not factors or time.monotonic() < self._not_before:
            return
        began = time.monotonic()
        try:
            details = refit(self._settings, self._store, blend)
        except Unavailable:
            raise
        except StreamRecError:
            log.exception("Keeping the current model")
            self._not_before = time.monotonic() + _RETRY_SECONDS
        else:
            log.info("Published model %d after %.1f s", details["version"], time.monotonic() - began)
            self._not_before = 2 * time.monotonic() - began  # rest as long as it took

    def _flooded(self, events: int) -> bool:
        """A fit begun during a bulk load would be out of date when it ends, so it waits, but not for ever."""
        now, flood, self._events = time.monotonic(), events - self._events > _FLOOD_EVENTS, events
        if not flood or now - self._calm_at > _FLOOD_SECONDS:
            self._calm_at = now
        return now > self._calm_at

    def _due(self, events: int) -> tuple[bool, bool]:
        """Whether to refit the factors, and whether the blend too."""
        training = self._settings.training
        manifest = self._store.snapshots.manifest(MODEL)
        details = manifest.details if manifest else {}

        def due(prefix: str, interval: float, growth: float) -> bool:
            then, age = details.get(f"{prefix}events", 0), time.time() - details.get(f"{prefix}fitted_at", 0)
            early = events - then >= max(growth * then, _MIN_NEW_EVENTS)
            return early or (events != then and age >= interval)

        blend = due("blend_", training.blend_interval_seconds, 2 * training.growth)
        return blend or due("", training.interval_seconds, training.growth), blend


def run(settings: Settings, stop: threading.Event, pulse: Pulse) -> None:
    store = Store(settings)
    trainer = Trainer(settings, store)

    def carry_on() -> bool:
        pulse.beat(working=True)
        return not stop.is_set()

    def work() -> None:
        store.open()
        while not stop.is_set():
            pulse.beat(working=False)
            trainer.turn(carry_on)
            stop.wait(min(2.0, settings.training.interval_seconds))

    keep_trying(work, stop, pulse.wait)
