"""Examples for a blend: the candidates and features of a user, and which of them the user went on to like."""

from dataclasses import dataclass

import numpy as np

from stream_rec.engine.context import OwnItems, values_at
from stream_rec.engine.ranking.aims import Aim
from stream_rec.engine.ranking.blend import UNLEARNED
from stream_rec.engine.ranking.candidates import WIDTH, propose
from stream_rec.engine.ranking.features import NAMES, describe
from stream_rec.engine.ranking.filters import Filter, barred_items
from stream_rec.engine.state.visibility import ANY_TIME
from stream_rec.engine.training.replay import Replay
from stream_rec.settings.ranking import RankingSettings
from stream_rec.signals.batches import runs

# The rivals kept for a training example: the best by the goal's fixed blend, and a sample of the rest.
HARD, DRAWN = 15, 24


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
    """Collects at most `capacity` examples from a replay. With `whole` they keep every rival.

    `worth` says what each record of the history weighs as a target for `aim`.
    """

    def __init__(
        self,
        replay: Replay,
        ranking: RankingSettings,
        aim: Aim,
        worth: np.ndarray,
        capacity: int,
        whole: bool,
    ) -> None:
        self._replay, self._ranking, self._aim, self._worth = replay, ranking, aim, worth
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

    def add(self, positions: np.ndarray) -> None:
        """Make an example of each user as they were before these records. The replay stands before them."""
        engine, focus = self._replay.engine, self._aim.focus
        evidence = engine.evidence
        context = engine.context(self._replay.profiles_before(positions), self._ranking)
        allowed = Filter.of(evidence, barred_items(context), ANY_TIME)
        candidates = propose(evidence, context, allowed, 0, focus)
        worth = self._worth_to_come(positions, candidates)
        usable = np.flatnonzero(worth.any(axis=1) & context.personal)
        if not len(usable):
            return
        features, worth = describe(evidence, context, candidates, focus), worth[usable]
        # Where the user came to like several, one is drawn, and the others are no rivals to it.
        chosen = np.arange(len(usable)), ((worth > 0) * (1 + self._random.random(worth.shape))).argmax(axis=1)
        rivals = (candidates[usable] >= 0) & (worth == 0)
        priority = np.where(rivals, UNLEARNED[self._aim.goal].logits(features)[usable], -np.inf)
        priority[chosen] = np.inf
        columns, present = np.argsort(-priority), 1 + rivals.sum(axis=1, keepdims=True)
        # Every n-th of the rest from a random start: an even sample that covers strong and weak alike.
        rest = np.maximum(present - 1 - HARD, self._drawn)
        drawn = (np.arange(self._drawn) + self._random.random((len(usable), 1))) * rest / self._drawn
        ranks = np.hstack([np.tile(np.arange(1 + HARD), (len(usable), 1)), 1 + HARD + drawn.astype(int)])
        exists = ranks < present
        columns = np.take_along_axis(columns, ranks * exists, axis=1)

        added = self._all[self._count : self._count + len(usable)]
        added.features[:] = features[usable[:, None], :, columns].transpose(0, 2, 1)
        added.stands_for[:] = exists * np.where(np.arange(ranks.shape[1]) > HARD, rest / self._drawn, 1)
        added.weights[:] = worth[chosen]
        self._count += len(usable)

    def _worth_to_come(self, positions: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Each candidate's weight as the target at that position, or for `taste` as any later one too."""
        history, evidence = self._replay.history, self._replay.engine.evidence
        ends = positions + 1
        if self._aim.goal == "taste":
            ends = history.starts[np.searchsorted(history.starts, positions, side="right")]
        later, starts = runs(positions, ends)
        worth = self._worth[later]
        slots = np.where(worth > 0, evidence.table.find(history.records["item"][later]), np.int32(-1))
        return values_at(OwnItems(slots, starts), worth, candidates, evidence.scratch)
