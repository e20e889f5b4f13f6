"""Learning a linear map from items' content to their vectors in the sequence model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from stream_rec.engine.vectors.sequence import STEP_EXAMPLES, SequenceModel, Sequences, preceding

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

RIDGE_STEPS, ROUGH_STEPS = 12, 4
PENALTY = 1.0
NEGATIVES = 384
RATE = 0.02
SEED_SPREAD = 0.3  # of the random vector that each term starts with
PULL_PER_EPOCH = 1.5  # toward what its content predicts, for an item that is hardly used
HALF_PULL_USES = 30
_FIRST_SQUARES = 0.01  # what each row's Adagrad accumulator starts at


@dataclass(frozen=True)
class Inputs:
    """A float32 matrix with a row for each item: first its sparse columns, then its dense ones."""

    sparse: "csr_matrix"
    dense: np.ndarray

    def times(self, weights: np.ndarray) -> np.ndarray:
        split = self.sparse.shape[1]
        return self.sparse @ weights[:split] + self.dense @ weights[split:]

    def transposed_times(self, rows: np.ndarray) -> np.ndarray:
        return np.vstack([self.sparse.T @ rows, self.dense.T @ rows])

    def part(self, rows: np.ndarray) -> tuple["Inputs", np.ndarray]:
        """These rows with only the columns that they use, and the numbers of those columns."""
        sparse = self.sparse[rows]
        used, columns = np.unique(sparse.indices, return_inverse=True)
        narrow = type(sparse)((sparse.data, columns, sparse.indptr), shape=(len(rows), len(used)))
        dense_columns = sparse.shape[1] + np.arange(self.dense.shape[1])
        return Inputs(narrow, self.dense[rows]), np.concatenate([used, dense_columns])


def ridge(inputs: Inputs, targets: np.ndarray, steps: int = RIDGE_STEPS) -> np.ndarray:
    """The W of (columns, outputs) with the least |inputs W - targets|² + PENALTY |W|².

    Conjugate gradients, preconditioned by the diagonal. All outputs share each pass over the inputs, which
    the solvers of scikit-learn make again for every output.
    """
    squares = Inputs(inputs.sparse.power(2), inputs.dense**2)
    diagonal = squares.transposed_times(np.ones((len(targets), 1), np.float32)) + PENALTY
    residual = inputs.transposed_times(targets)
    weights, direction = np.zeros_like(residual), residual / diagonal
    size = (residual * direction).sum(axis=0)
    for _ in range(steps):
        pushed = inputs.transposed_times(inputs.times(direction)) + PENALTY * direction
        step = size / ((direction * pushed).sum(axis=0) + 1e-20)
        weights += step * direction
        residual -= step * pushed
        scaled = residual / diagonal
        size, earlier = (residual * scaled).sum(axis=0), size
        direction = scaled + size / (earlier + 1e-20) * direction
    return weights


@dataclass(frozen=True)
class ContentPrior:
    """Keeps the vectors of little-used items near those of items with like content, while they are trained.

    `items` are the rows of the vectors that `inputs` describes, and `uses` how often each of them occurs.
    """

    items: np.ndarray
    inputs: Inputs
    uses: np.ndarray

    def seed(self, vectors: np.ndarray) -> None:
        """Make untrained vectors alike where their content is."""
        shape = self.inputs.sparse.shape[1] + self.inputs.dense.shape[1], vectors.shape[1]
        directions = np.random.default_rng(0).standard_normal(shape, np.float32)
        vectors[self.items] += SEED_SPREAD * self.inputs.times(directions)

    def pull(self, vectors: np.ndarray, epochs: float) -> None:
        """Move each toward what a regression on all of them predicts, as far as is due in so many epochs."""
        own = vectors[self.items]
        own -= own.mean(axis=0)
        predicted = self.inputs.times(ridge(self.inputs, own, ROUGH_STEPS))
        shares = -np.expm1(-epochs * PULL_PER_EPOCH / (1 + self.uses / HALF_PULL_USES))
        vectors[self.items] += shares.astype(np.float32)[:, None] * (predicted - own)


def sharpen(
    weights: np.ndarray,
    inputs: Inputs,
    rows: np.ndarray,
    network: SequenceModel,
    data: Sequences,
    at: np.ndarray,
) -> None:
    """Move `weights` toward picking the items at these positions of `data` out of all, by content alone.

    `rows` gives the row of `inputs` for each of the network's items. It is one gentle pass of Adagrad on a
    sampled softmax: any more learns the items by heart, from the words that only they have.
    """
    random, squares = np.random.default_rng(0), np.full(len(weights), _FIRST_SQUARES, np.float32)
    at = random.permutation(at)
    for begin in range(0, len(at), STEP_EXAMPLES):
        positions = at[begin : begin + STEP_EXAMPLES]
        intents = network.intents(*preceding(data, positions))
        rivals = random.integers(len(inputs.dense), size=NEGATIVES)
        part, columns = inputs.part(np.concatenate([rows[data.items[positions]], rivals]))
        right, wrong = np.split(part.times(weights[columns]), [len(positions)])
        odds = np.exp(np.minimum(intents @ wrong.T - (intents * right).sum(axis=1, keepdims=True), 30))
        odds /= 1 + odds.sum(axis=1, keepdims=True)
        slopes = part.transposed_times(
            np.vstack([-odds.sum(axis=1, keepdims=True) * intents, odds.T @ intents])
        )
        squares[columns] += np.square(slopes).mean(axis=1)
        weights[columns] -= RATE * (1 - begin / len(at)) * slopes / np.sqrt(squares[columns, None])
