"""What the user's whole history says of an item, whatever its order. See `vectors.item_weights`."""

from dataclasses import fields

import numpy as np

from stream_rec.engine.context import Context, once_per_batch
from stream_rec.engine.offers import Proposal, by_score_table
from stream_rec.engine.scorers.base import Fitter, Focus, Scorer, because_of_cause
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.vectors.item_weights import ItemWeights

NAME = "affinity"
SHARE = 0.3


@once_per_batch
def _scores(evidence: Evidence, context: Context) -> np.ndarray:
    rows = evidence.table.model_rows.take(context.own.slots)
    strengths = np.ascontiguousarray(context.rows["strength"])
    return evidence.fitted.parts[NAME].scores(rows, strengths, context.own.starts)


def offer(evidence: Evidence, context: Context, focus: Focus) -> Proposal | None:
    if (part := evidence.fitted.parts.get(NAME)) is None:
        return None
    slots = evidence.table.find(evidence.fitted.keys[part.rows])
    return Proposal(by_score_table(slots, _scores(evidence, context)[:, :-1]), SHARE)


def describe(evidence: Evidence, context: Context, candidates: np.ndarray) -> np.ndarray | None:
    if (part := evidence.fitted.parts.get(NAME)) is None:
        return None
    members = part.members[evidence.table.model_rows.take(candidates)]
    return np.take_along_axis(_scores(evidence, context), members, axis=1)[:, None]


SCORER = Scorer(
    name=NAME,
    scores=("sum",),
    recipe={"sum": 1.0},
    on_demand=True,
    fit=Fitter(
        lambda given: ItemWeights.fit(given.data.matrix),
        tuple(f"affinity_{array.name}" for array in fields(ItemWeights)),
        ItemWeights,
    ),
    offer=offer,
    describe=describe,
    reasons=because_of_cause,
)
