"""One replay of the history, from which every blend and the trending list get their examples."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_rec.engine.engine import BATCH
from stream_rec.engine.ranking.aims import NEXT, Aim
from stream_rec.engine.training import trend_mix
from stream_rec.engine.training.examples import ExampleCollector, Examples
from stream_rec.engine.training.replay import Replay
from stream_rec.engine.training.targets import MAX_TARGETS, at_most, late_places, leading_to, worth_of_targets
from stream_rec.settings.ranking import RankingSettings

HELD_OUT = 0.12  # the latest share of an aim's targets, which only judges its blend
TOGETHER_SECONDS = 60  # examples this close share a batch, and the counts as they stood before its first
OTHER_TARGETS = 12_000  # the most for an aim other than NEXT. Past two such aims, they share twice this


class _Collecting(NamedTuple):
    places: np.ndarray  # of targets in the replay's order, ascending
    add: Callable[[np.ndarray], None]  # is given their positions in the history, a batch at a time


class Course:
    """All targets are drawn from the end of the history. `places` holds those of NEXT."""

    def __init__(self, replay: Replay, ranking: RankingSettings, aims: Sequence[Aim]) -> None:
        self._replay = replay
        any_worth = worth_of_targets(replay, repeats=bool(ranking.repeat))
        late = late_places(replay, any_worth)
        self.places = at_most(late, MAX_TARGETS)
        self.trends = trend_mix.TrendExamples(replay)
        self._collecting = [_Collecting(at_most(self.places, trend_mix.MAX_EXAMPLES), self.trends.add)]
        self._collectors: dict[Aim, list[ExampleCollector]] = {}
        for aim in aims:
            worth = any_worth * leading_to(replay.history, aim.events) if aim.events else any_worth
            limit = MAX_TARGETS if aim == NEXT else 2 * OTHER_TARGETS // max(len(aims) - 1, 2)
            places = at_most(late[worth[replay.order[late]] > 0], limit)
            parts = np.split(places, [round(len(places) * (1 - HELD_OUT))])
            for part, whole in zip(parts, (False, True), strict=True):
                collector = ExampleCollector(replay, ranking, aim, worth, len(part), whole)
                self._collectors.setdefault(aim, []).append(collector)
                self._collecting.append(_Collecting(part, collector.add))

    def play(self, begin: int, end: int) -> None:
        """Collect the targets from place `begin` up to `end`, with the model that the engine has now."""
        due = [
            _Collecting(batch, add)
            for places, add in self._collecting
            for batch in self._batches(places[(places >= begin) & (places < end)])
        ]
        for places, add in sorted(due, key=lambda collecting: collecting.places[0]):
            self._replay.advance(int(places[0]))
            add(self._replay.order[places])

    def examples(self) -> dict[Aim, list[Examples]]:
        """For each aim: its examples to learn from, and later ones to hold out."""
        return {aim: [one.examples for one in pair] for aim, pair in self._collectors.items()}

    def _batches(self, places: np.ndarray) -> Iterator[np.ndarray]:
        replay = self._replay
        periods = replay.history.records["second"][replay.order[places]] // TOGETHER_SECONDS
        opens = (np.diff(periods, prepend=-1) != 0) | (np.arange(len(places)) % BATCH == 0)
        return (places[begin:end] for begin, end in pairwise([*np.flatnonzero(opens).tolist(), len(places)]))
