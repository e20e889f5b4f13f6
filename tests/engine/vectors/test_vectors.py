import numpy as np
import pytest
from scipy.sparse import csr_matrix

from stream_rec.engine.vectors.factorization import factorize
from stream_rec.engine.vectors.recency import DEPTH, view_weights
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
