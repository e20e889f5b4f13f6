import numpy as np
import pytest
from scipy.sparse import csr_matrix

from stream_rec.engine.vectors import item_weights
from stream_rec.engine.vectors.factorization import factorize
from stream_rec.engine.vectors.products import dots
from stream_rec.engine.vectors.recency import DEPTH, view_weights
from stream_rec.engine.vectors.regression import ContentPrior, Inputs
from stream_rec.engine.vectors.sequence import SequenceModel, Sequences

METHODS = ["als", "sgd", "svd", "pca"]


@pytest.mark.parametrize("method", METHODS)
def test_a_factorization_recovers_two_tastes(method):
    random = np.random.default_rng(0)
    likes = (np.arange(400)[:, None] % 2) == (np.arange(40) % 2)
    seen = random.random(likes.shape) < 0.5
    matrix = csr_matrix(np.where(likes, 5.0, 1.0 if method == "sgd" else 0.0) * seen)
    scores = factorize(method, matrix, 2).scores(np.array([0, 2, 4, 6]), np.full(4, 5.0))
    assert scores[8::2].min() > scores[9::2].max()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 9)])
def test_a_tiny_matrix_gives_finite_vectors_of_the_asked_size(method, shape):
    vectors = factorize(method, csr_matrix(np.ones(shape)), 8).vectors
    assert vectors.shape == (shape[1], 8)
    assert np.isfinite(vectors).all()


def test_the_sequence_model_learns_what_depends_on_two_items():
    random = np.random.default_rng(0)
    first, second = random.integers(0, 4, 4000), random.integers(4, 8, 4000)
    third = 8 + (first + second) % 4  # neither of the two says anything alone
    items = np.column_stack([first, second, third]).ravel().astype(np.int32)
    data = Sequences(items, np.zeros(len(items), np.int64), np.repeat(np.arange(0, len(items), 3), 3))
    model = SequenceModel.untrained(12)
    model.train(data, random.choice(data.predictable(), 100_000))

    context = np.full((100, DEPTH), -1, np.int32)
    context[:, 0], context[:, 1] = second[:100], first[:100]
    intents = model.intents(context, view_weights(context >= 0, np.zeros(context.shape, np.int64)))
    assert (8 + (intents @ model.vectors[8:].T).argmax(axis=1) == third[:100]).all()


def test_content_pulls_a_rare_item_toward_its_tag_and_hardly_moves_a_much_used_one():
    tags = np.arange(40) % 2
    vectors = np.column_stack([2 * tags - 1, np.zeros(40)]).astype(np.float32)
    vectors[:2, 0] *= -1  # each is where the other tag's items are
    inputs = Inputs(csr_matrix(np.eye(2, dtype=np.float32)[tags]), np.zeros((40, 0), np.float32))
    ContentPrior(np.arange(40), inputs, np.array([2] + [3000] * 39)).pull(vectors, epochs=2)
    assert vectors[0, 0] < -0.7
    assert vectors[1, 0] == pytest.approx(-1, abs=0.1)


def test_item_weights_are_each_items_ridge_regression_on_the_others():
    liked = np.random.default_rng(0).random((500, 12)) < np.linspace(0.1, 0.6, 12)
    model = item_weights.ItemWeights.fit(csr_matrix(liked.astype(np.float32)))
    others = liked[:, 1:].astype(float)
    weights = np.linalg.solve(others.T @ others + item_weights.RIDGE * np.eye(11), others.T @ liked[:, 0])
    own, strengths = np.array([3, 7, -1, 9], np.int32), np.array([1, 0.25, 1, -1], np.float32)
    scores = model.scores(own, strengths, np.array([0, 4]))
    assert scores[0, model.members[0]] == pytest.approx(weights[2] + 0.5 * weights[6], rel=1e-3)


@pytest.mark.parametrize("width", range(9))
def test_dots_are_right_for_any_number_of_rows(width):
    random = np.random.default_rng(width)
    vectors, sums = random.random((6, 5), np.float32), random.random((4, 2, 5), np.float32)
    rows = random.integers(-1, 6, (4, width), np.int32)
    rows[1], sums[2, 0] = -1, 0
    expected = sums @ vectors[rows].transpose(0, 2, 1) * (rows >= 0)[:, None]
    assert dots(vectors, rows, sums) == pytest.approx(expected, rel=1e-5)
