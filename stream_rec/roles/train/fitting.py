"""One fit, from the profiles in Redis to a published model."""

import time
import zlib
from collections.abc import Callable
from dataclasses import replace
from enum import Enum, auto
from typing import Any

from stream_rec.engine.feeds.orders.tables import wanted_tables
from stream_rec.engine.ranking.aims import aims_of, scorers_in_demand
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.training.fit import FitError, learn
from stream_rec.errors import StreamRecError
from stream_rec.live.agreement import wait_for_workers
from stream_rec.live.catalogue import scan_items
from stream_rec.live.history import StoredProfiles
from stream_rec.live.reranking import request_reranking
from stream_rec.live.versions import wait_until_loaded
from stream_rec.roles.train.keeping import versions_to_drop
from stream_rec.roles.train.leasing import holding, training_lease
from stream_rec.roles.train.recount import recount_if_requested
from stream_rec.settings import Settings
from stream_rec.settings.shared import digest
from stream_rec.store import Store, Unavailable
from stream_rec.store.coordination import Lease
from stream_rec.store.snapshots import COUNTS, MODEL, recount_of

_SHAPING = {"method", "factors", "min_user_events", "min_item_events"}


class Fit(Enum):
    VECTORS = auto()  # the quick refit, which starts from the live vectors and keeps the live blend
    BLEND = auto()  # new vectors, and a new blend if it beats the live one
    RESET = auto()  # from nothing, as if there had never been a model


def fit_digest(settings: Settings) -> int:
    """Changes with the settings that decide what a fit learns."""
    rankings = list(settings.rankings(blended=True))
    on_demand = sorted([*scorers_in_demand(rankings), *wanted_tables(settings)])
    wanted = " ".join([*map(str, aims_of(rankings)[1:]), *on_demand])
    return zlib.crc32(wanted.encode(), digest(settings, {"signals": True, "training": _SHAPING}))


def refit(
    settings: Settings, store: Store, lease: Lease, fit: Fit, despite_freeze: bool = False
) -> dict[str, Any]:
    """Fit and publish. Returns the model's details, as `status` shows them.

    Any fit is a reset while one is requested. It is dropped, with NotPublished, if `lease` is lost or the
    model is frozen or replaced meanwhile. A failure publishes nothing, and is noted for the monitor.
    """
    request = store.models.controls().reset
    fit = Fit.RESET if request else fit
    applied, blend = store.counters()["applied"], fit is not Fit.VECTORS
    if fit is Fit.RESET:  # the live model is not even read, so this also replaces one that is damaged
        follows, arrays = store.snapshots.manifest(MODEL), None
    else:
        follows, arrays = store.snapshots.load(MODEL) or (None, None)
    previous = Model.from_arrays(arrays) if arrays else None
    history = StoredProfiles(settings, store)
    catalogue = [item for page in scan_items(store) for item in page] if blend else []
    try:
        model = learn(history, catalogue, settings, previous, blend)
    except Unavailable:
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, FitError) else f"The fit failed: {type(error).__name__}"
        store.set_note("fit", {"failed_at": time.time(), "error": reason})
        raise FitError(reason) from error
    versions = store.models.versions()
    # After a rollback the live version is not the highest, and no number may be used twice.
    model = replace(model, version=versions[0].number + 1 if versions else 1)
    details = (follows.details if follows else {}) | {
        "version": model.version,
        "fitted_at": model.fitted_at,
        "events": history.events,
        "applied": applied,
        "weights": model.blend_weights(),
        "info": model.info,
    }
    if blend:
        details |= {"blend_fitted_at": model.fitted_at, "blend_applied": applied}
        details |= {"settings": fit_digest(settings)}
    drop = versions_to_drop(settings, store, versions, time.time())
    staged = store.snapshots.stage(MODEL, model.to_arrays(), details)
    store.models.publish(staged, follows, lease, drop, request, despite_freeze)
    store.set_note("fit", None)
    if fit is Fit.RESET:
        request_reranking(store)
    store.progress.announce({})
    return details


def train_now(
    settings: Settings, store: Store, on_step: Callable[[str], None] = lambda step: None, reset: bool = False
) -> dict[str, Any]:
    """Refit the factors and the blend, and return once the running workers use them.

    A frozen model refuses, so that a scheduled `train` cannot undo a rollback. A `reset` goes ahead.
    """
    if not reset and store.models.controls().frozen:
        raise StreamRecError("The model is frozen. Run `stream-rec model thaw` first.")
    lease, fit = training_lease(store), Fit.RESET if reset else Fit.BLEND
    while not lease.acquire():
        on_step("Waiting for the trainer to finish its own fit")
        time.sleep(0.1)

    def work() -> dict[str, Any]:
        recount_if_requested(settings, store)
        return refit(settings, store, lease, fit, despite_freeze=reset)

    on_step("Fitting")
    details = holding(lease, work, lambda: True)
    on_step("Waiting for the workers to load the model")
    wait_until_loaded(settings, store)
    wait_for_workers(settings, store, "recount", lambda: recount_of(store.snapshots.manifest(COUNTS)))
    return details
