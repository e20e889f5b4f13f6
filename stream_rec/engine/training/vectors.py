"""Fitting the item vectors: the factorization and the sequence model, afresh or from an earlier fit."""

from dataclasses import replace

import numpy as np

from stream_rec.engine.ranking.model import Model
from stream_rec.engine.training.interactions import Interactions
from stream_rec.engine.vectors.factorization import factorize
from stream_rec.engine.vectors.sequence import SequenceModel, Sequences
from stream_rec.settings.training import TrainingSettings

EPOCHS = 2
MAX_EXAMPLES = 2_000_000  # over all epochs, which bounds the time of a fit
WARM_EPOCHS = 2
RESTART_RATE = 0.5


def fit_vectors(
    data: Interactions, training: TrainingSettings, previous: Model, thorough: bool = False
) -> Model:
    """`previous` with new vectors. It is the starting point unless the data has since doubled.

    From a starting point, the sequence model studies only what is new, unless `thorough`.
    """
    if not len(data.keys):
        return Model(blend=previous.blend)
    likes = len(data.sequences.items)
    info = {
        "method": training.method,
        "users": data.matrix.shape[0],
        "items": len(data.keys),
        "interactions": likes,
        "until": int(data.sequences.seconds.max()),
    }
    rows = previous.rows_of(data.keys)
    warm = likes < 2 * previous.info.get("interactions", 0)
    start = None
    if warm and (previous.info["method"], previous.factors.shape[1]) == (training.method, training.factors):
        start = np.where(rows[:, None] >= 0, previous.factors[rows], 0)
    factors = factorize(training.method, data.matrix, training.factors, start).vectors
    sequence = previous.sequence.carried_over(rows) if warm else SequenceModel.untrained(len(rows))
    if warm and not thorough:
        # Counting covers a backfill of old events, and the time covers a history that no longer grows.
        newer = int((data.sequences.seconds > previous.info["until"]).sum())
        _continue(sequence, data.sequences, max(newer, likes - previous.info["interactions"]), rows >= 0)
    else:
        sequence.train(
            data.sequences,
            _shuffled(data.sequences.predictable(), EPOCHS),
            rate=RESTART_RATE if warm else 1.0,
        )
    return replace(previous, info=info, keys=data.keys, factors=factors, sequence=sequence)


def _continue(sequence: SequenceModel, data: Sequences, new: int, known: np.ndarray) -> None:
    """Train on the `new` latest positions, and on half as many from anywhere, against forgetting."""
    positions = data.predictable()
    new = min(new, len(positions))
    if new:
        latest = positions[np.argpartition(data.seconds[positions], -new)[-new:]]
        others = np.random.default_rng(len(positions)).choice(positions, new // 2)
        uses, new_uses = (
            np.bincount(items, minlength=len(known)) for items in (data.items, data.items[latest])
        )
        sequence.train(
            data, _shuffled(np.concatenate([latest, others]), WARM_EPOCHS), (uses - new_uses) * known
        )


def _shuffled(positions: np.ndarray, epochs: int) -> np.ndarray:
    random = np.random.default_rng(0)
    epochs = min(epochs, MAX_EXAMPLES // max(len(positions), 1) + 1)
    return np.concatenate([random.permutation(positions) for _ in range(epochs)])[-MAX_EXAMPLES:]
