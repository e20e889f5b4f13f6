"""The sparse arithmetic, against the formulas worked out on dense arrays."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.stats import chi2_contingency

from stream_rec.engine.classic import RATING_MODELS
from stream_rec.engine.classic.ratings import predict_ratings
from stream_rec.engine.classic.similarity import Neighbourhood


def likelihood(a, b):
    table = np.array([[np.sum((a > 0) & (b > 0)), np.sum((a > 0) & (b == 0))],
                      [np.sum((a == 0) & (b > 0)), np.sum((a == 0) & (b == 0))]])  # fmt: skip
    result = chi2_contingency(table, correction=False, lambda_="log-likelihood")
    return 1 - 1 / (1 + result.statistic) if table[0, 0] > result.expected_freq[0, 0] else 0


FORMULAS = {
    "cosine": lambda a, b: a @ b / np.linalg.norm(a) / np.linalg.norm(b),
    "pearson": lambda a, b: np.corrcoef(a, b)[0, 1],
    "llr": likelihood,
}


@pytest.mark.parametrize("measure", FORMULAS)
def test_similarities(measure):
    random = np.random.default_rng(1)
    dense = random.random((30, 40)) * (random.random((30, 40)) < 0.3)
    matrix = csr_matrix(dense)
    for query, (rows, similarities) in enumerate(Neighbourhood(matrix, measure).nearest(matrix[:5], 8)):
        expected = np.array([FORMULAS[measure](dense[query], row) for row in dense])
        assert similarities == pytest.approx(expected[rows], abs=1e-5)
        assert similarities == pytest.approx(np.sort(expected)[::-1][:8], abs=1e-5)


def test_a_rating_is_the_users_mean_plus_the_neighbours_weighted_deviations():
    ratings = np.array([[5, 3, 1, 0], [4, 3, 2, 5], [5, 1, 3, 1], [1, 3, 5, 1]], float)
    # Users 1 and 2 correlate with user 0 at 1 and 0.5; user 3, at -1, has no say.
    expected = 3 + (1 * (5 - 3.5) + 0.5 * (1 - 2.5)) / 1.5
    predicted = predict_ratings("user-knn-pearson", csr_matrix(ratings), np.array([0]), np.array([3]), 2)
    assert predicted == pytest.approx([expected])


@pytest.mark.parametrize("name", RATING_MODELS)
def test_rating_predictors_recover_planted_ratings_and_bear_unknowns(name):
    random = np.random.default_rng(0)
    truth = np.where(np.arange(200)[:, None] % 2 == np.arange(200) % 2, 5.0, 1.0)
    known = random.random(truth.shape) < 0.6
    known[-1] = known[:, -1] = False
    users, items = np.nonzero(~known)
    predicted = predict_ratings(name, csr_matrix(truth * known), users, items, 4)
    familiar = (users < 199) & (items < 199)
    assert np.abs(predicted - truth[users, items])[familiar].mean() < 0.5
    assert np.abs(predicted[~familiar] - 3).max() < 1
