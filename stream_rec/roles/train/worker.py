"""The trainer: refits the model on a schedule, writes checkpoints, expires idle profiles and embeds texts."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from stream_rec.errors import StreamRecError
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.live.health.pulse import Pulse
from stream_rec.live.pacing import Every, keep_trying
from stream_rec.live.shared_settings.following import LiveSettings
from stream_rec.live.shared_settings.recounting import request_due_recount
from stream_rec.roles.train.expiry import expire
from stream_rec.roles.train.fitting import Fit, refit
from stream_rec.roles.train.leasing import holding, training_lease
from stream_rec.roles.train.recount import recount_if_requested
from stream_rec.roles.train.schedule import Schedule
from stream_rec.roles.train.texts import TextThread
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable
from stream_rec.store.models import NotPublished

log = logging.getLogger(__name__)

_RETRY_SECONDS = 60


class Trainer:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._store, self._lease = store, training_lease(store)
        self.use(settings)

    def use(self, settings: Settings) -> None:
        """Take up changed live settings. A fit that has begun ends under those that it began with."""
        self._settings, store = settings, self._store
        self._checkpoints = Checkpoints(settings, store)
        self._expiry = Every(min(3600, settings.privacy.idle_days * 86400 / 10))
        self._schedule = Schedule(settings, store)

    def turn(self, carry_on: Callable[[], bool]) -> None:
        """Do what is due, unless another trainer is at work. Calls `carry_on` often meanwhile."""
        if self._lease.acquire():
            holding(self._lease, self._work, carry_on)

    def _work(self) -> None:
        settings = self._settings  # another thread may replace them
        with suppress(Unavailable):  # a full Redis takes no request, and needs the rest of the turn
            request_due_recount(settings, self._store)
        recount_if_requested(settings, self._store)
        self._checkpoints.maintain()
        if self._expiry.due():
            expire(self._settings, self._store)
        if fit := self._schedule.due():
            self._fit(fit)

    def _fit(self, fit: Fit) -> None:
        began = time.monotonic()
        try:
            details = refit(self._settings, self._store, self._lease, fit)
        except Unavailable:
            raise
        except NotPublished as refusal:
            log.warning("%s", refusal)
        except StreamRecError:
            log.exception("Keeping the current model")
            return self._schedule.rest(_RETRY_SECONDS)
        else:
            log.info("Published model %d after %.1f s", details["version"], time.monotonic() - began)
        self._schedule.rest(time.monotonic() - began)  # as long as it took


def run(settings: Settings, stop: threading.Event, pulse: Pulse) -> None:
    store = Store(settings)
    trainer, shared = Trainer(settings, store), LiveSettings(settings, store, pulse)
    texts = TextThread(store, lambda: shared.current.training.text_model, stop)

    def carry_on() -> bool:
        pulse.beat(texts.problem, working=True)
        shared.follow(trainer.use)
        return not stop.is_set()

    def work() -> None:
        store.open()
        while not stop.is_set():
            shared.follow(trainer.use)
            if texts.ident is None:  # only now: under this role's own settings it might clear the vectors
                texts.start()
            pulse.beat(texts.problem, working=False)
            trainer.turn(carry_on)
            shared.wait(stop, min(2.0, shared.current.training.interval_seconds), trainer.use)

    keep_trying(work, stop, pulse.wait)
