"""One run of the trainer: from every profile to a model."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from stream_rec.engine.engine import Engine
from stream_rec.engine.interactions import Interactions, gather
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.state.pairs import POOL_ENTRIES
from stream_rec.engine.training.blending import MIN_EXAMPLES, learn_blend
from stream_rec.engine.training.examples import ExampleCollector, Examples
from stream_rec.engine.training.parts import fit_parts
from stream_rec.engine.training.replay import Replay
from stream_rec.engine.training.targets import choose_targets
from stream_rec.errors import StreamRecError
from stream_rec.schema.items import Item
from stream_rec.settings import Settings
from stream_rec.signals.records import Profiles

HELD_OUT = 0.12  # the latest share of the targets, which only judges a blend
STAGES = 3  # refits of the vectors while examples are collected, as there would be live
_BLEND_REPORT = ("examples", "blend_replaced", "blend_quality", "previous_blend_quality")


class FitError(StreamRecError):
    """A fit that must not be published."""


def learn(
    history: Profiles,
    catalogue: Sequence[Item],
    settings: Settings,
    previous: Model | None,
    blend: bool = True,
) -> Model:
    """Fit the item vectors on `history`, and with `blend` the blend too. Raises FitError.

    Without `blend` this is the quick periodic refit, which starts from `previous` and keeps its blend.
    With it the vectors start afresh, because the examples must be ones that they have not seen.
    """
    began, previous = time.perf_counter(), previous or Model()
    start, report = previous, {name: value for name, value in previous.info.items() if name in _BLEND_REPORT}
    try:
        with threadpool_limits(1), np.errstate(all="ignore"):
            chosen = previous.blend
            if blend:
                examples, held_out, start = collect_examples(history, catalogue, settings)
                chosen, report = learn_blend(examples, held_out, previous.blend)
                del examples, held_out
            model = _refit(gather(history, settings), settings, start, thorough=blend)
    except np.linalg.LinAlgError as error:
        raise FitError(f"The fit failed: {error}") from error
    info = model.info | report | {"fit_seconds": round(time.perf_counter() - began, 3)}
    return replace(model, version=previous.version + 1, fitted_at=time.time(), info=info, blend=chosen)


def collect_examples(
    history: Profiles, catalogue: Sequence[Item], settings: Settings
) -> tuple[Examples, Examples, Model]:
    """Replay the history. Returns examples from its end, later ones to hold out, and the last vectors."""
    # The trainer also holds the history. Half the pool leaves room, and loses only the weakest pairs.
    engine = Engine(settings, POOL_ENTRIES // 2)
    replay = Replay(history, engine)
    places, weights = choose_targets(replay, repeats=bool(settings.ranking.repeat))
    split = round(len(places) * (1 - HELD_OUT))
    training = ExampleCollector(replay, settings.ranking, split, whole=False)
    held_out = ExampleCollector(replay, settings.ranking, len(places) - split, whole=True)
    if len(places) >= MIN_EXAMPLES:
        stages, models = np.array_split(np.arange(len(places)), STAGES), [Model()]
        # All the fits come first, so that they and the counts never need memory at the same time.
        for stage in stages:
            models.append(
                _refit(gather(replay.played(int(places[stage[0]])), settings), settings, models[-1])
            )
        engine.update_catalogue(catalogue)
        for stage in stages:
            engine.use(models.pop(1))
            for collector, part in ((training, stage[stage < split]), (held_out, stage[stage >= split])):
                collector.collect(places[part], weights[part])
    return training.examples, held_out.examples, engine.model


def _refit(data: Interactions, settings: Settings, start: Model, thorough: bool = False) -> Model:
    from implicit.recommender_base import ModelFitError

    try:
        model = fit_parts(data, settings.training, start, thorough)
    except ModelFitError as error:
        raise FitError(f"The factorization failed: {error}") from error
    # Checked as they will be stored, since a 16-bit float overflows sooner.
    if not all(np.isfinite(array).all() for array in model.to_arrays().values()):
        raise FitError("The fit gave numbers that are not finite. Check the weights in `signals`.")
    return model
