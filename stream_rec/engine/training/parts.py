"""Fitting every scorer's part of the model, afresh or from an earlier fit."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stream_rec.engine.interactions import Interactions
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.scorers import SCORERS
from stream_rec.engine.scorers.base import FitInput
from stream_rec.schema.items import Item
from stream_rec.settings.training import TrainingSettings
from stream_rec.threads import Cores


def fit_parts(
    data: Interactions,
    training: TrainingSettings,
    previous: Model,
    in_demand: Collection[str],
    thorough: bool,
    catalogue: Sequence[Item],
    cores: Cores,
) -> Model:
    """`previous` with new parts. It is the starting point unless the data has since doubled."""
    if not len(data.keys):
        return replace(previous, info={}, keys=data.keys, parts={})
    interactions = len(data.sequences.items)
    info = {
        "method": training.method,
        "users": data.matrix.shape[0],
        "items": len(data.keys),
        "interactions": interactions,
        "until": int(data.sequences.seconds.max()),
    }
    start = previous if interactions < 2 * previous.info.get("interactions", 0) else Model()
    # Counting covers a backfill of old events, and the time covers a history that no longer grows.
    later = np.count_nonzero(data.sequences.seconds > start.info.get("until", 0))
    new = max(int(later), interactions - start.info.get("interactions", 0))
    parts: dict[str, Any] = {}
    given = FitInput(data, training, start, start.rows_of(data.keys), new, thorough, catalogue, parts, cores)
    fitters = {scorer.name: scorer.fit for scorer in SCORERS if scorer.fit and scorer.serves(in_demand)}

    def fit_in_turn(names: list[str]) -> None:
        for at, name in enumerate(names):
            if fitters[name].spreads:
                rest = cores.start(partial(fit_in_turn, names[at + 1 :]))
                parts[name] = fitters[name].run(given)
                rest()
                return
            parts[name] = fitters[name].run(given)

    fit_in_turn(list(fitters))
    return replace(previous, info=info, keys=data.keys, parts={name: parts[name] for name in fitters})
