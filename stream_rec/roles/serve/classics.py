"""Answers by the classic methods. Their own process scores, and the server filters."""

import time
from dataclasses import replace

import numpy as np

from stream_rec.roles.serve.answers import ListAnswer, SimilarUser, SimilarUsers
from stream_rec.roles.serve.ask import Ask, check_attributes_known
from stream_rec.roles.serve.classic_models import ClassicModels
from stream_rec.roles.serve.classic_process import ClassicProcess
from stream_rec.roles.serve.reader import Reader
from stream_rec.roles.serve.requests import SimilarUsersRequest
from stream_rec.roles.serve.shared_engine import SharedEngine
from stream_rec.settings import Settings


class Classics:
    """A call can take as long as a fit. The user's own history is read after that, so that it is current."""

    def __init__(self, live: SharedEngine, reader: Reader, process: ClassicProcess) -> None:
        self._live, self._reader, self._process = live, reader, process

    def answer(self, ask: Ask) -> ListAnswer:
        """The model's best items under the same filters as any list, topped up from trending."""
        ranking = ask.viewer.feed.ranking
        settings = self._prepare(name := ranking.model)
        visitor = self._reader.visitor(ask.viewer.user, ask.context)
        profile, subject = visitor.profile, replace(visitor.subject, seeds=ask.seeds)
        keys, scores = self._process.call(settings, ClassicModels.best, name, profile, subject.interests)
        with self._live.held() as engine:
            check_attributes_known(ask.filter, engine.catalogue)
            fresh = ~np.isin(keys, visitor.consumed(engine, ranking))
            scored = keys[fresh], scores[fresh]
            listing = engine.from_scores(scored, name, profile, ranking, ask.query(), time.time(), subject)
            return self._reader.page(ask, listing)

    def similar_users(self, request: SimilarUsersRequest) -> SimilarUsers:
        settings = self._prepare(request.model)
        profile = self._reader.visitor(user := settings.stored_id(request.user_id)).profile
        found = self._process.call(
            settings, ClassicModels.similar_users, request.model, profile, request.k + 1
        )
        others: list[SimilarUser] = [
            {"user_id": other, "score": score} for other, score in found if other != user
        ]
        return {"users": others[: request.k]}

    def _prepare(self, name: str) -> Settings:
        """Returns the settings that the model is fitted under, which the request keeps to its end."""
        self._live.require()
        self._process.call(settings := self._live.settings, ClassicModels.prepare, name)
        return settings
