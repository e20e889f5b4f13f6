"""Fitting every scorer's part of the model, afresh or from an earlier fit."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from stream_rec.engine.interactions import Interactions
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.scorers import SCORERS
from stream_rec.engine.scorers.base import FitInput
from stream_rec.schema.items import Item
from stream_rec.settings.training import TrainingSettings


def fit_parts(
    data: Interactions,
    training: TrainingSettings,
    previous: Model,
    in_demand: Collection[str],
    thorough: bool,
    catalogue: Sequence[Item],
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
    parts: dict[str, Any] = {}
    given = FitInput(data, training, start, start.rows_of(data.keys), thorough, catalogue, parts)
    for scorer in SCORERS:
        if scorer.fit and scorer.serves(in_demand):
            parts[scorer.name] = scorer.fit.run(given)
    return replace(previous, info=info, keys=data.keys, parts=parts)
