"""RMSE of the rating predictors: fitted once on the ratings before the test, judged on those in it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from stream_rec.engine.classic.ratings import predict_ratings
from stream_rec.evaluation.estimates import Estimate, mean
from stream_rec.evaluation.history import History
from stream_rec.settings import Settings
from stream_rec.signals.records import RATING, VALUE_STEPS

MAX_TEST_RATINGS = 50_000


class Ratings(NamedTuple):
    """On the settings' scale, shifted to start at 1."""

    users: np.ndarray
    items: np.ndarray
    values: np.ndarray


def split_ratings(history: History, tested: np.ndarray, settings: Settings) -> tuple[Ratings, Ratings]:
    """Each user's first rating of each item: those to learn from, and a sample of those to predict."""
    records = history.profiles.records
    rated = history.firsts(records["kind"] == RATING)
    span = settings.signals.rating_max - settings.signals.rating_min
    test = np.random.default_rng(0).permutation(rated[tested[rated]])[:MAX_TEST_RATINGS]

    def at(rows: np.ndarray) -> Ratings:
        return Ratings(
            history.users[rows], history.items[rows], 1 + records["value"][rows] / VALUE_STEPS * span
        )

    return at(rated[~tested[rated]]), at(test)


def rating_errors(
    names: Sequence[str], history: History, tested: np.ndarray, settings: Settings
) -> dict[str, Estimate]:
    """The RMSE of each model, and of always answering the `mean`. Empty for a log without ratings."""
    known, test = split_ratings(history, tested, settings)
    if not (names and len(known.values) and len(test.values)):
        return {}
    matrix = csr_matrix((known.values, known[:2]), shape=(len(history.profiles), len(history.keys)))
    highest = 1 + settings.signals.rating_max - settings.signals.rating_min
    predictions = {"mean": np.full(len(test.values), known.values.mean())} | {
        name: predict_ratings(name, matrix, test.users, test.items, settings.training.factors)
        for name in names
    }
    return {name: rmse(np.clip(predicted, 1, highest), test) for name, predicted in predictions.items()}


def rmse(predicted: np.ndarray, test: Ratings) -> Estimate:
    squared = mean((predicted - test.values) ** 2, test.users)
    low, high = (None if bound is None else math.sqrt(max(bound, 0)) for bound in squared[1:])
    return Estimate(math.sqrt(squared.value), low, high)
