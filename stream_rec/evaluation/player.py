"""Plays a split through the production engine and trainer, and collects each model's lists.

It is given the events to play and the moments to ask at, and never the answers.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stream_rec.engine import classic
from stream_rec.engine.classic.base import ClassicModel
from stream_rec.engine.engine import Engine
from stream_rec.engine.query import Query
from stream_rec.engine.training.fit import learn
from stream_rec.engine.training.replay import Replay
from stream_rec.ids import item_key
from stream_rec.schema.items import Item
from stream_rec.settings import Settings
from stream_rec.settings.ranking import RankingSettings
from stream_rec.signals.records import Profiles

OnProgress = Callable[[str, float], None]  # what is being done, and the share of it that is finished

_AT_ONCE = 512
_NEVER_EXPIRED = -math.inf  # what is hidden or expired today was there to be chosen then


@dataclass(frozen=True)
class Asking:
    """One model's questions: for user `users[q]` with records up to `ends[q]`, after `places[q]` events."""

    model: str
    ranking: RankingSettings | None  # None for a classic model
    users: np.ndarray
    ends: np.ndarray
    places: np.ndarray
    among: Sequence[str] = ()  # as in `Split`


class Player:
    """Plays `played` once. `names` gives the id of each item key."""

    def __init__(
        self, played: Profiles, names: Mapping[int, str], catalogue: Sequence[Item], settings: Settings
    ) -> None:
        self.engine = Engine(settings)
        self.engine.update_catalogue(catalogue)
        self._replay = Replay(played, self.engine, names)
        self._catalogue, self._settings = catalogue, settings
        self._classic: dict[str, ClassicModel] = {}

    def play(
        self, askings: Sequence[Asking], fit_places: Sequence[int], k: int, progress: OnProgress
    ) -> list[np.ndarray]:
        """For each asking, item keys of shape (questions, k), with 0 where a list is short.

        The models are refitted at `fit_places`, which ascend and start no later than the first question.
        """
        lists = [np.zeros((len(asking.places), k), np.uint64) for asking in askings]
        due: dict[int, list[tuple[Asking, np.ndarray, np.ndarray]]] = {place: [] for place in fit_places}
        for asking, answers in zip(askings, lists, strict=True):
            order = np.argsort(asking.places, kind="stable")
            places, starts = np.unique(asking.places[order], return_index=True)
            for place, questions in zip(places.tolist(), np.split(order, starts[1:]), strict=True):
                for begin in range(0, len(questions), _AT_ONCE):
                    due.setdefault(place, []).append((asking, questions[begin : begin + _AT_ONCE], answers))

        done, total = 0, sum(map(len, lists))
        for place in sorted(due):
            if place in fit_places:
                progress("Training", done / total)
            self._replay.advance(place)
            if place in fit_places:
                self._fit(askings, first=place == fit_places[0])
            for asking, questions, answers in due[place]:
                profiles = prefixes(self._replay.history, asking.users[questions], asking.ends[questions])
                for question, keys in zip(questions, self._ask(asking, profiles, k), strict=True):
                    answers[question, : len(keys)] = keys
                done += len(questions)
                progress("Ranking", done / total)
        return lists

    def _fit(self, askings: Sequence[Asking], first: bool) -> None:
        """Refit on what has been played. The blend is slow to learn and to change, so it is learned once."""
        played = self._replay.played()
        rankings = [asking.ranking for asking in askings if asking.ranking]
        engine_models = {ranking.model for ranking in rankings}
        blend = first and bool(engine_models & {"hybrid", "trending"})  # the trend mix is learned with it
        blend &= not askings[0].among  # items without events are ordered by their content, whatever the blend
        if blend or engine_models - {"popularity", "trending", "cooccurrence"}:
            self.engine.use(
                learn(played, self._catalogue, self._settings, self.engine.model, blend, rankings)
            )
        for name in {asking.model for asking in askings if asking.ranking is None}:
            if first or name not in classic.CONTENT_MODELS:
                self._classic[name] = classic.fit(name, played, self._catalogue, self._settings)

    def _ask(self, asking: Asking, profiles: Profiles, k: int) -> list[list[int]]:
        if asking.ranking is None:
            return [self._ask_classic(asking, profiles[user], k) for user in range(len(profiles))]
        if asking.among:
            listings = [
                self.engine.rerank(profiles[user], asking.among, asking.ranking, _NEVER_EXPIRED)
                for user in range(len(profiles))
            ]
        else:
            listings = self.engine.rank(profiles, k, asking.ranking, _NEVER_EXPIRED)
        return [list(map(item_key, listing.items[:k])) for listing in listings]

    def _ask_classic(self, asking: Asking, profile: Profiles, k: int) -> list[int]:
        """Topped up from trending, as it is when served."""
        model, query = self._classic[asking.model], Query(k)
        if asking.among:
            keys = model.top(profile, len(model.keys))[0]
            return keys[np.isin(keys, np.fromiter(map(item_key, asking.among), np.uint64))][:k].tolist()
        ranking = self._settings.ranking.without_rules()
        listing = self.engine.from_scores(model.top(profile, k), "", profile, ranking, query, _NEVER_EXPIRED)
        return list(map(item_key, listing.items))


def prefixes(profiles: Profiles, users: np.ndarray, ends: np.ndarray) -> Profiles:
    parts = [profiles.records[profiles.starts[user] : end] for user, end in zip(users, ends, strict=True)]
    records = np.concatenate([part.view(np.uint8) for part in parts]).view(profiles.records.dtype)
    return Profiles(profiles.headers[users], records, np.cumsum([0, *map(len, parts)]))
