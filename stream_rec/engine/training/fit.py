"""One run of the trainer: from every profile to a model."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from stream_rec.engine.engine import Engine
from stream_rec.engine.feeds.orders.tables import fit_tables, wanted_tables
from stream_rec.engine.interactions import gather
from stream_rec.engine.ranking.aims import NEXT, Aim, aims_of, scorers_in_demand
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.state.pairs import POOL_ENTRIES
from stream_rec.engine.training.blending import MIN_EXAMPLES, learn_blend
from stream_rec.engine.training.course import Course
from stream_rec.engine.training.examples import Examples
from stream_rec.engine.training.parts import fit_parts
from stream_rec.engine.training.replay import Replay
from stream_rec.errors import StreamRecError
from stream_rec.schema.items import Item
from stream_rec.settings import Settings
from stream_rec.settings.ranking import RankingSettings
from stream_rec.settings.training import TrainingSettings
from stream_rec.signals.pages import AllProfiles, sample_of
from stream_rec.signals.records import Profiles
from stream_rec.threads import Cores

STAGES = 3  # refits of the vectors while examples are collected, as there would be live
_BLEND_REPORT = ("examples", "blend_replaced", "blend_quality", "previous_blend_quality", "other_blends")


class FitError(StreamRecError):
    """A fit that must not be published."""


class Training:
    """Fits for every ranking in `settings`, and for `others` besides."""

    def __init__(
        self, catalogue: Sequence[Item], settings: Settings, others: Sequence[RankingSettings] = ()
    ) -> None:
        rankings = [*settings.rankings(blended=True), *others]
        self._catalogue, self._settings = catalogue, settings
        self._aims, self._in_demand = aims_of(rankings), scorers_in_demand(rankings)

    def collect(self, history: Profiles, previous: Model) -> tuple[dict[Aim, list[Examples]], Model]:
        """Replay the history. Returns `Course.examples`, and the last vectors with a new trend mix."""
        # The trainer also holds the history. Half the pool leaves room, and loses only the weakest pairs.
        engine = Engine(self._settings, POOL_ENTRIES // 2)
        replay = Replay(history, engine)
        course, mix = Course(replay, self._settings.ranking, self._aims), previous.trend_mix
        if len(course.places) >= MIN_EXAMPLES:
            begins, models = [], [Model()]
            # All the fits come first, so that they and the counts never need memory at the same time.
            for stage in np.array_split(course.places, STAGES):
                begins.append(int(stage[0]))
                models.append(self.refit(replay.played(begins[-1]), models[-1], catalogue=self._catalogue))
            engine.update_catalogue(self._catalogue)
            for begin, end in pairwise([*begins, len(replay.order)]):
                engine.use(replace(models.pop(1), trend_mix=mix))
                course.play(begin, end)
                mix = course.trends.learn(mix)
        return course.examples(), replace(engine.model, trend_mix=mix)

    def learn_blends(self, history: Profiles, previous: Model) -> tuple[Model, dict[str, Any]]:
        """The vectors to go on from with the best blends, new or `previous`, and a report."""
        examples, model = self.collect(history, previous)
        kept = {aim: blend for aim, blend in previous.other_blends.items() if aim in self._aims}
        model, reports = replace(model, blend=previous.blend, other_blends=kept), {}
        for aim in self._aims:
            training, held_out = examples.pop(aim)
            blend, reports[aim] = learn_blend(training, held_out, model.blend_for(aim), aim)
            model = model.with_blend(aim, blend) if blend else model
        report = reports.pop(NEXT)
        return model, report | (
            {"other_blends": {str(aim): reports[aim] for aim in reports}} if reports else {}
        )

    def refit(
        self, history: AllProfiles, start: Model, thorough: bool = False, catalogue: Sequence[Item] = ()
    ) -> Model:
        """`start` with its parts fitted on `history`."""
        data, training = gather(history, self._settings), self._settings.training
        model = fit_parts(data, training, start, self._in_demand, thorough, catalogue, _cores(training))
        # Checked as they will be stored, since a 16-bit float overflows sooner.
        if not all(np.isfinite(array).all() for array in model.to_arrays().values()):
            raise FitError("The fit gave numbers that are not finite. Check the weights in `signals`.")
        return model


def _cores(training: TrainingSettings) -> Cores:
    from joblib import cpu_count  # which knows of a container's quota

    return Cores(training.cores or max(cpu_count() // 2, 1))


def learn(
    history: AllProfiles,
    catalogue: Sequence[Item],
    settings: Settings,
    previous: Model | None,
    blend: bool = True,
    others: Sequence[RankingSettings] = (),
) -> Model:
    """Fit the item vectors on `history`, and with `blend` the blends and trending too. Raises FitError.

    Without `blend` this is the quick periodic refit, which starts from `previous` and keeps the rest of it.
    With it the vectors start afresh, because the examples must be ones that they have not seen.
    `others` are rankings to learn for besides those in `settings`.
    """
    began, previous = time.perf_counter(), previous or Model()
    training = Training(catalogue, settings, others)
    start, report = previous, {name: value for name, value in previous.info.items() if name in _BLEND_REPORT}
    try:
        with threadpool_limits(1), np.errstate(all="ignore"):
            sample = sample_of(history) if blend or wanted_tables(settings) else Profiles.empty(0)
            if blend:
                start, report = training.learn_blends(sample, previous)
            tables = fit_tables(sample, settings)
            del sample  # before the vectors need the memory
            model = replace(training.refit(history, start, blend, catalogue), tables=tables)
    except np.linalg.LinAlgError as error:
        raise FitError(f"The fit failed: {error}") from error
    info = model.info | report | {"fit_seconds": round(time.perf_counter() - began, 3)}
    return replace(model, version=previous.version + 1, fitted_at=time.time(), info=info)
