"""The periodic refit beside implicit's ALS from scratch, stopped as soon as it is as accurate."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

from benchmarks.rig import Figures
from benchmarks.scene import Scene
from stream_rec.engine.interactions import gather
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.training.fit import learn
from stream_rec.engine.vectors.als import CONFIDENCE, RIDGE
from stream_rec.live.history import StoredProfiles
from stream_rec.settings import Settings
from stream_rec.signals.records import Profiles

NEW_SHARE = 0.02  # of the events arrive between the earlier fit and the timed one
QUESTIONS, QUESTIONS_AT_ONCE = 4000, 200
STRENGTH = 0.3  # of each item that a questioned user has
MAX_SWEEPS = 15  # implicit's default
TOLERANCE = 0.99


class AsAccurate(Exception):
    """Ends implicit's fit from its callback."""


def refit(scene: Scene) -> Iterator[Figures]:
    """Ours is all of `learn`: the profiles, ALS and the sequence model. implicit is handed the matrix.

    Both give the same vectors in every run, so only the first is judged.
    """
    with scene.rig(with_state=True) as rig:
        history = StoredProfiles(rig.settings, rig.store).sample()
    settings, random = Settings(training={"cores": 1}), np.random.default_rng(0)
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
    confidence, sweeps = gather(history, settings).matrix.copy(), 0
    confidence.data = np.sign(confidence.data) + np.float32(CONFIDENCE) * confidence.data
    for _ in scene.runs:
        began = time.process_time()
        model = learn(history, [], settings, earlier, blend=False)
        ours = time.process_time() - began
        is_good = None if sweeps else _as_accurate_as(model, [history[user] for user in asked], targets)
        theirs, sweeps = _from_scratch(confidence, settings.training.factors, sweeps or MAX_SWEEPS, is_good)
        yield {"refit_seconds": ours, "implicit_refit_seconds": theirs, "implicit_refit_sweeps": sweeps}


def _as_accurate_as(
    model: Model, profiles: list[Profiles], targets: np.ndarray
) -> Callable[[np.ndarray], bool]:
    """Judges item vectors by the mean reciprocal log rank of each user's target, with the user folded in."""
    seen = [rows[rows >= 0] for rows in (model.rows_of(np.unique(one.records["item"])) for one in profiles)]
    questions = [(own, row) for own, row in zip(seen, model.rows_of(targets), strict=True) if row >= 0]

    def accuracy(vectors: np.ndarray) -> float:
        gram, extra = vectors.T @ vectors + RIDGE * np.eye(vectors.shape[1]), CONFIDENCE * STRENGTH
        gain = 0.0
        for begin in range(0, len(questions), QUESTIONS_AT_ONCE):
            some = questions[begin : begin + QUESTIONS_AT_ONCE]
            liked = [vectors[own] for own, _ in some]
            users = [np.linalg.solve(gram + extra * one.T @ one, one.sum(axis=0)) for one in liked]
            for scores, (own, row) in zip(np.float32(users) @ vectors.T, some, strict=True):
                scores[own] = -np.inf
                gain += 1 / np.log2(2 + np.count_nonzero(scores > scores[row]))
        return gain

    goal = accuracy(model.parts["factors"].vectors)
    return lambda vectors: accuracy(vectors) >= TOLERANCE * goal


def _from_scratch(
    confidence: csr_matrix, factors: int, sweeps: int, is_good: Callable[[np.ndarray], bool] | None
) -> tuple[float, int]:
    """CPU seconds and sweeps until `is_good`, or until `sweeps`. The judging is not timed."""
    peer = AlternatingLeastSquares(factors, RIDGE, iterations=sweeps, num_threads=1, random_state=0)
    laps, began = [], time.process_time()

    def judge(*_: object) -> None:
        nonlocal began
        laps.append(time.process_time() - began)
        if is_good and is_good(peer.item_factors):
            raise AsAccurate
        began = time.process_time()

    with suppress(AsAccurate):
        peer.fit(confidence, show_progress=False, callback=judge)
    return sum(laps), len(laps)
