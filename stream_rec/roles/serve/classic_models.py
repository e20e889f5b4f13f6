"""The classic methods, fitted when first asked for and kept while they are current and in use."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stream_rec.engine import classic
from stream_rec.engine.classic.base import ClassicModel
from stream_rec.live.catalogue import scan_items
from stream_rec.live.history import StoredProfiles
from stream_rec.schema.items import Interests
from stream_rec.settings import Settings
from stream_rec.signals.records import Profiles
from stream_rec.store import Store

MAX_MODELS = 4
IDLE_SECONDS = 600
_LARGE_HISTORY = 1_000_000  # events. A smaller one is cheaper to fit, and is refitted sooner in proportion
_TEXT = np.dtypes.StringDType()


@dataclass
class _Fitted:
    model: ClassicModel
    users: np.ndarray  # the stored id of each row of the history
    versions: list[bytes]  # of the data, read before it was
    erasures: list[bytes]
    keep_until: float  # even if the data changes
    used_at: float


class _NamedSample(StoredProfiles):
    """Its pages are those of the sample, and it notes their users."""

    def __init__(self, settings: Settings, store: Store) -> None:
        super().__init__(settings, store)
        self.users: list[np.ndarray] = [np.zeros(0, _TEXT)]

    def pages(self) -> Iterator[Profiles]:
        for users, page in self.named_sample():
            self.users.append(np.array(users, _TEXT))
            yield page


class ClassicModels:
    """For one thread. Any call may raise `store.Unavailable`, and take as long as a fit."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._fitted: dict[str, _Fitted] = {}

    def prepare(self, name: str) -> None:
        """Fit the method unless its model is current."""
        versions, erasures = self._state(name)
        fitted, now = self._fitted.pop(name, None), time.monotonic()
        if fitted and (
            fitted.erasures != erasures or (fitted.versions != versions and now >= fitted.keep_until)
        ):
            fitted = None
        for least_recent in list(self._fitted)[: -(MAX_MODELS - 1)]:
            del self._fitted[least_recent]
        self._fitted[name] = fitted = fitted or self._fit(name, versions, erasures)
        fitted.used_at = time.monotonic()

    def best(
        self, name: str, profile: Profiles, interests: Interests | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The keys and scores of all items that score above 0, best first."""
        keys, scores = self._prepared(name).model.scores(profile, interests)
        keys, scores = keys[scores > 0], scores[scores > 0]
        order = np.argsort(-scores, kind="stable")
        return keys[order], scores[order]

    def similar_users(self, name: str, profile: Profiles, k: int) -> list[tuple[str, float]]:
        """As `classic.similar_users`, with stored ids."""
        fitted = self._prepared(name)
        rows, scores = classic.similar_users(fitted.model, profile, k)
        return list(zip(fitted.users[rows].tolist(), scores.tolist(), strict=True))

    def tidy(self) -> None:
        """Drop the models that are idle, and those that may hold a user who has been erased since."""
        for name, fitted in list(self._fitted.items()):
            if time.monotonic() - fitted.used_at > IDLE_SECONDS or fitted.erasures != self._state(name)[1]:
                del self._fitted[name]

    def _prepared(self, name: str) -> _Fitted:
        if name not in self._fitted:
            self.prepare(name)
        return self._fitted[name]

    def _state(self, name: str) -> tuple[list[bytes], list[bytes]]:
        """The version and the erasure count of each ledger that the model is fitted from."""
        *shards, catalogue = self._store.views([])
        views = [catalogue] if name in classic.CONTENT_MODELS else shards
        return [view.version for view in views], [view.erasures for view in views]

    def _fit(self, name: str, versions: list[bytes], erasures: list[bytes]) -> _Fitted:
        pages = scan_items(self._store) if name in classic.CONTENT_MODELS else ()
        catalogue = {item.item_id: item for page in pages for item in page if not item.deleted}
        history = _NamedSample(self._settings, self._store)
        model, now = classic.fit(name, history, list(catalogue.values()), self._settings), time.monotonic()
        keep = self._settings.http.classic_refit_seconds * min(history.events / _LARGE_HISTORY, 1)
        return _Fitted(model, np.concatenate(history.users), versions, erasures, now + keep, now)
