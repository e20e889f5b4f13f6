"""The classic methods, fitted when first asked for and kept while they are current and in use."""

import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from stream_rec.engine import classic
from stream_rec.live.catalogue import scan_items
from stream_rec.live.history import load_history
from stream_rec.roles.serve.answers import ListAnswer, SimilarUser, SimilarUsers
from stream_rec.roles.serve.ask import Ask, check_attributes_known
from stream_rec.roles.serve.reader import Reader
from stream_rec.roles.serve.requests import SimilarUsersRequest
from stream_rec.roles.serve.shared_engine import SharedEngine
from stream_rec.signals.records import Profiles

if TYPE_CHECKING:
    from stream_rec.engine.classic.base import ClassicModel

MAX_MODELS = 4
IDLE_SECONDS = 600
_LARGE_HISTORY = 1_000_000  # events. A smaller one is cheaper to fit, and is refitted sooner in proportion


@dataclass
class _Fitted:
    model: "ClassicModel"
    users: list[str]  # the stored id of each row of the history
    versions: list[bytes]  # of the data, read before it was
    erasures: list[bytes]
    keep_until: float  # even if the data changes
    used_at: float


class Classics:
    """A call can take as long as a fit. Make them from one thread; `tidy` may come from another."""

    def __init__(self, live: SharedEngine, reader: Reader) -> None:
        self._live, self._reader = live, reader
        self._fitted: dict[str, _Fitted] = {}

    def answer(self, ask: Ask) -> ListAnswer:
        """The model's best items under the same filters as any list, topped up from trending."""
        ranking = ask.viewer.feed.ranking
        name, model = ranking.model, self._current(ranking.model).model
        visitor = self._reader.visitor(ask.viewer.user, ask.context)
        keys, scores = model.scores(visitor.profile, visitor.subject.interests)
        order = np.argsort(-scores, kind="stable")
        order = order[scores[order] > 0]
        with self._live.held() as engine:
            check_attributes_known(ask.filter, engine.catalogue)
            order = order[~np.isin(keys[order], visitor.consumed(engine, ranking))]
            scored, subject = (keys[order], scores[order]), replace(visitor.subject, seeds=ask.seeds)
            listing = engine.from_scores(
                scored, name, visitor.profile, ranking, ask.query(), time.time(), subject
            )
            return self._reader.page(ask, listing)

    def similar_users(self, request: SimilarUsersRequest) -> SimilarUsers:
        user, fitted = self._live.settings.stored_id(request.user_id), self._current(request.model)
        rows, scores = classic.similar_users(fitted.model, self._reader.visitor(user).profile, request.k + 1)
        others: list[SimilarUser] = [
            {"user_id": fitted.users[row], "score": score}
            for row, score in zip(rows.tolist(), scores.tolist(), strict=True)
            if fitted.users[row] != user
        ]
        return {"users": others[: request.k]}

    def tidy(self) -> None:
        """Drop the models that are idle, and those that may hold a user who has been erased since."""
        for name, fitted in self._fitted.copy().items():
            if time.monotonic() - fitted.used_at > IDLE_SECONDS or fitted.erasures != self._state(name)[1]:
                self._fitted.pop(name, None)

    def _current(self, name: str) -> _Fitted:
        self._live.require()
        versions, erasures = self._state(name)
        fitted, now = self._fitted.pop(name, None), time.monotonic()
        if fitted and (
            fitted.erasures != erasures or (fitted.versions != versions and now >= fitted.keep_until)
        ):
            fitted = None
        for least_recent in list(self._fitted)[: -(MAX_MODELS - 1)]:
            self._fitted.pop(least_recent, None)
        self._fitted[name] = fitted = fitted or self._fit(name, versions, erasures)
        fitted.used_at = now
        return fitted

    def _state(self, name: str) -> tuple[list[bytes], list[bytes]]:
        """The version and the erasure count of each ledger that the model is fitted from."""
        *shards, catalogue = self._live.store.views([])
        views = [catalogue] if name in classic.CONTENT_MODELS else shards
        return [view.version for view in views], [view.erasures for view in views]

    def _fit(self, name: str, versions: list[bytes], erasures: list[bytes]) -> _Fitted:
        settings, store = self._live.settings, self._live.store
        if name in classic.CONTENT_MODELS:
            catalogue = {
                item.item_id: item for page in scan_items(store) for item in page if not item.deleted
            }
            history, users = Profiles.empty(0), list[str]()
        else:
            catalogue, (history, users) = {}, load_history(settings, store)
        model, now = classic.fit(name, history, list(catalogue.values()), settings), time.monotonic()
        keep = settings.http.classic_refit_seconds * min(len(history.records) / _LARGE_HISTORY, 1)
        return _Fitted(model, users, versions, erasures, now + keep, now)
