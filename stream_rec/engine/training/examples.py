"""Examples for the blend: the candidates and features of a user just before their next item."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stream_rec.engine.engine import BATCH
from stream_rec.engine.ranking.blend import DEFAULT_BLEND
from stream_rec.engine.ranking.candidates import WIDTH, propose
from stream_rec.engine.ranking.features import NAMES, describe
from stream_rec.engine.ranking.filters import Filter, barred_items
from stream_rec.engine.state.visibility import ANY_TIME
from stream_rec.engine.training.replay import Replay
from stream_rec.settings.ranking import RankingSettings

# The rivals kept for a training example: the best by the default blend, and a sample of the rest.
HARD, DRAWN = 15, 24
TOGETHER_SECONDS = 60  # examples this close share a batch, and the counts as they stood before its first


@dataclass
class Examples:
    """In time order. Column 0 is the item that the user chose, and the others are its rivals."""

    features: np.ndarray  # (examples, NAMES, columns) float16
    stands_for: np.ndarray  # (examples, columns): how many candidates each column represents; 0 if empty
    weights: np.ndarray  # the strength of the user's signal

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: slice | np.ndarray) -> "Examples":
        return Examples(self.features[rows], self.stands_for[rows], self.weights[rows])


class ExampleCollector:
    """Collects at most `capacity` examples from a replay. With `whole` they keep every rival."""

    def __init__(self, replay: Replay, ranking: RankingSettings, capacity: int, whole: bool) -> None:
        self._replay, self._ranking = replay, ranking
        self._random = np.random.default_rng(0)
        self._count = 0
        self._drawn = WIDTH - 1 - HARD if whole else DRAWN
        columns = 1 + HARD + self._drawn
        self._all = Examples(
            np.empty((capacity, len(NAMES), columns), np.float16),
            np.empty((capacity, columns), np.float32),
            np.empty(capacity, np.float32),
        )

    @property
    def examples(self) -> Examples:
        return self._all[: self._count]

    def collect(self, places: np.ndarray, weights: np.ndarray) -> None:
        """Play up to each of these ascending places in the replay's order, and take its event as a target."""
        replay = self._replay
        periods = replay.history.records["second"][replay.order[places]] // TOGETHER_SECONDS
        opens = (np.diff(periods, prepend=-1) != 0) | (np.arange(len(places)) % BATCH == 0)
        for begin, end in pairwise([*np.flatnonzero(opens).tolist(), len(places)]):
            replay.advance(int(places[begin]))
            self._add(replay.order[places[begin:end]], weights[begin:end])

    def _add(self, positions: np.ndarray, weights: np.ndarray) -> None:
        engine = self._replay.engine
        evidence = engine.evidence
        context = engine.context(self._replay.profiles_before(positions), self._ranking)
        candidates = propose(evidence, context, Filter.of(evidence, barred_items(context), ANY_TIME), 0)
        targets = evidence.table.find(self._replay.history.records["item"][positions])
        chosen = (candidates == targets[:, None]) & (candidates >= 0)
        usable = np.flatnonzero(chosen.any(axis=1) & context.personal)
        if not len(usable):
            return
        features = describe(evidence, context, candidates)
        present = candidates[usable] >= 0
        priority = np.where(present, DEFAULT_BLEND.logits(features)[usable], -np.inf)
        priority[chosen[usable]] = np.inf
        columns = np.argsort(-priority)
        # Every n-th of the rest from a random start: an even sample that covers strong and weak alike.
        rest = np.maximum(present.sum(axis=1, keepdims=True) - 1 - HARD, self._drawn)
        drawn = (np.arange(self._drawn) + self._random.random((len(usable), 1))) * rest / self._drawn
        ranks = np.hstack([np.tile(np.arange(1 + HARD), (len(usable), 1)), 1 + HARD + drawn.astype(int)])
        exists = ranks < present.sum(axis=1, keepdims=True)
        columns = np.take_along_axis(columns, ranks * exists, axis=1)

        added = self._all[self._count : self._count + len(usable)]
        added.features[:] = features[usable[:, None], :, columns].transpose(0, 2, 1)
        added.stands_for[:] = exists * np.where(np.arange(ranks.shape[1]) > HARD, rest / self._drawn, 1)
        added.weights[:] = weights[usable]
        self._count += len(usable)
