"""Averages with confidence intervals that allow for many questions from one user."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

Fraction = tuple[np.ndarray, np.ndarray]  # each question's part of the top and of the bottom


class Estimate(NamedTuple):
    """A value and its 95% interval, which is None when it rests on one user."""

    value: float
    low: float | None
    high: float | None


def mean(values: np.ndarray, users: np.ndarray) -> Estimate:
    """There must be at least one value."""
    return _estimate(*_linearized(values, np.ones(len(values))), users)


def ratio(tops: np.ndarray, bottoms: np.ndarray, users: np.ndarray) -> Estimate | None:
    """sum(tops) / sum(bottoms), or None for 0 / 0."""
    counted = bottoms != 0
    return _estimate(*_linearized(tops[counted], bottoms[counted]), users[counted]) if counted.any() else None


def ratio_change(new: Fraction, old: Fraction, users: np.ndarray) -> Estimate:
    """One ratio minus another, measured on the same questions."""
    (after, pushes), (before, pulls) = _linearized(*new), _linearized(*old)
    return _estimate(after - before, pushes - pulls, users)


def _linearized(tops: np.ndarray, bottoms: np.ndarray) -> tuple[float, np.ndarray]:
    """The ratio, and how far each question moves it (the delta method)."""
    value = float(tops.sum() / bottoms.sum())
    return value, (tops - value * bottoms) / bottoms.sum()


def _estimate(value: float, influences: np.ndarray, users: np.ndarray) -> Estimate:
    """Student's interval, with each user as one observation."""
    clusters = len(np.unique(users))
    if clusters < 2:
        return Estimate(value, None, None)
    by_user = np.bincount(users, influences)
    margin = float(stdtrit(clusters - 1, 0.975) * np.sqrt(by_user @ by_user * clusters / (clusters - 1)))
    return Estimate(value, value - margin, value + margin)
