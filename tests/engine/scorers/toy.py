"""A whole scorer with a fitted part, as a new one would be written: the item that most often came next."""

from dataclasses import dataclass

import numpy as np

from stream_rec.engine.offers import Proposal, by_score_table
from stream_rec.engine.scorers.base import Fitter, Scorer


@dataclass
class Successors:
    rows: np.ndarray  # for each item, the row of its commonest successor
    shares: np.ndarray  # of its successors, the share that were that one


def fit(given):
    data, items = given.data.sequences, len(given.data.keys)
    counts = np.zeros((items, items), np.float32)
    np.add.at(counts, (data.items[data.predictable() - 1], data.items[data.predictable()]), 1)
    return Successors(counts.argmax(axis=1), counts.max(axis=1) / np.maximum(counts.sum(axis=1), 1))


def describe(evidence, context, candidates):
    if (part := evidence.fitted.parts.get("toy")) is None:
        return None
    last, rows = evidence.table.model_rows[context.recent[:, :1]], evidence.table.model_rows[candidates]
    follows = (last >= 0) & (rows == part.rows[last])
    return np.stack([follows * part.shares[last], rows >= 0], axis=1)


def offer(evidence, context, focus):
    said = describe(evidence, context, evidence.head[None].repeat(len(context.recent), axis=0))
    return None if said is None else Proposal(by_score_table(evidence.head, said[:, 0].astype("f4")), 0.05)


SCORER = Scorer(
    name="toy",
    scores=("follows",),
    facts=("known",),
    peaks={"best_follower": "follows"},
    recipe={"follows": 1.0},
    default_weight=0.5,
    fit=Fitter(fit, ("toy_rows", "toy_shares"), Successors),
    offer=offer,
    describe=describe,
    reasons=lambda evidence, context, clues: [f"next after you {clues.deeds[0]}"] * clues.slots.size,
)
