"""The periodic refit beside implicit's ALS from scratch, stopped as soon as it is as accurate."""

import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from benchmarks.rig import Figures
from stream_rec.engine.interactions import Interactions, gather
from stream_rec.engine.training.fit import learn
from stream_rec.engine.vectors.factorization import ALS_CONFIDENCE, ALS_RIDGE, Factorization, factorize
from stream_rec.settings import Settings
from stream_rec.signals.records import Profiles

NEW_SHARE = 0.02  # of the events arrive between the earlier fit and the timed one
QUESTIONS = 4000
MAX_SWEEPS = 15  # implicit's default
TOLERANCE = 0.99


class AsAccurate(Exception):
    """Ends implicit's fit from its callback."""


def refit(history: Profiles) -> Figures:
    """Ours is all of `learn`: the profiles, ALS and the sequence model. implicit is handed the matrix.

    Accuracy is the mean reciprocal log rank of one hidden event for each sampled user, by fold-in.
    """
    settings, random = Settings(), np.random.default_rng(0)
    lengths = np.diff(history.starts)
    asked = random.permutation(np.flatnonzero(lengths >= 5))[:QUESTIONS]
    hidden = history.starts[asked] + random.integers(lengths[asked])
    kept = np.ones(len(history.records), bool)
    kept[hidden] = False
    targets, history = history.records["item"][hidden], history.only(kept)
    seconds = history.records["second"]
    earlier = learn(
        history.only(seconds < np.quantile(seconds, 1 - NEW_SHARE)), [], settings, None, blend=False
    )
    began = time.process_time()
    model = learn(history, [], settings, earlier, blend=False)
    ours = time.process_time() - began

    def accuracy(vectors: np.ndarray) -> float:
        fitted, gains = Factorization("als", vectors, np.zeros(0)), []
        for user, target in zip(asked, model.rows_of(targets), strict=True):
            seen = model.rows_of(np.unique(history[user].records["item"]))
            scores = fitted.scores(seen[seen >= 0], np.full((seen >= 0).sum(), 0.3))
            scores[seen[seen >= 0]] = -np.inf
            gains.append(1 / np.log2(2 + (scores > scores[target]).sum()) if target >= 0 else 0)
        return float(np.mean(gains))

    data = gather(history, settings)
    with threadpool_limits(1):
        rows = earlier.rows_of(data.keys)
        start, began = (
            np.where(rows[:, None] >= 0, earlier.parts["factors"].vectors[rows], 0),
            time.process_time(),
        )
        factorize("als", data.matrix, settings.training.factors, start)
        factors_alone = time.process_time() - began
        goal = accuracy(model.parts["factors"].vectors)
        spent, sweeps = _from_scratch(
            data, settings.training.factors, lambda v: accuracy(v) >= TOLERANCE * goal
        )
    return {
        "refit_seconds": ours,
        "refit_als_seconds": factors_alone,
        "implicit_refit_seconds": spent,
        "implicit_refit_sweeps": sweeps,
    }


def _from_scratch(data: Interactions, factors: int, good: Callable[[np.ndarray], bool]) -> tuple[float, int]:
    """CPU seconds and sweeps until `good`, or until MAX_SWEEPS. The judging is not timed."""
    confidence = data.matrix.copy()
    confidence.data = np.sign(confidence.data) + np.float32(ALS_CONFIDENCE) * confidence.data
    peer = AlternatingLeastSquares(factors, ALS_RIDGE, iterations=MAX_SWEEPS, num_threads=1, random_state=0)
    laps, began = [], time.process_time()

    def judge(*_: object) -> None:
        nonlocal began
        laps.append(time.process_time() - began)
        if good(peer.item_factors):
            raise AsAccurate
        began = time.process_time()

    with suppress(AsAccurate):
        peer.fit(confidence, show_progress=False, callback=judge)
    return sum(laps), len(laps)
