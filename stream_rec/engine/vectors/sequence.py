"""A small network that reads a user's latest items and points at the next one.

The items' vectors are pooled in a few ways (see `recency`), pass through one hidden layer with a
linear shortcut, and give an intent q. An item's score is q . its vector. It is trained by softmax over
sampled items with the log-Q correction (Bengio and Senecal, 2008), leaving out what the user has seen.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.vectors.optimizer import Adam
from stream_rec.engine.vectors.products import weighted_sums
from stream_rec.engine.vectors.recency import DEPTH, VIEWS, view_weights

DIMENSIONS = 64
HIDDEN_UNITS = 128
STEP_EXAMPLES = 512
NEGATIVES = 400
SEEN_DEPTH = 300  # how far back items count as seen
VECTOR_RATE = 0.25
LAYER_RATE = 0.004
SHRINK_PER_EPOCH = 0.5  # weight decay on the vectors, applied every SHRINK_STEPS
SHRINK_STEPS = 16
PULLS = 24  # the most calls of `pull` in one training
MEMORY = 20.0  # what each past use of an item adds to its Adagrad accumulator


class Sequences(NamedTuple):
    """Users' items in time order, end to end. `begins[i]` is where the user of position i begins."""

    items: np.ndarray
    seconds: np.ndarray
    begins: np.ndarray

    def predictable(self) -> np.ndarray:
        """The positions that have an item before them."""
        positions = np.flatnonzero(self.begins[1:] == self.begins[:-1])
        positions += 1
        return positions

    def latest(self, positions: np.ndarray, count: int) -> np.ndarray:
        """The `count` latest of these positions, or all if there are fewer, in time order."""
        if len(positions) > count:  # sorting them all would take seconds, and several times the memory
            seconds = self.seconds[positions]
            seconds.partition(-count)
            earliest = seconds[-count]
            positions = positions[(self.seconds >= earliest)[positions]]
        return positions[np.argsort(self.seconds[positions], kind="stable")[-count:]]


class _Adagrad(NamedTuple):
    vectors: np.ndarray  # (items, DIMENSIONS)
    squares: np.ndarray  # (items,): the sum of each row's squared slopes so far
    scratch: np.ndarray  # (items,), left all -1


@dataclass
class SequenceModel:
    """`vectors` is (items, DIMENSIONS). An intent ends in 1, so the last column is also the bias."""

    vectors: np.ndarray
    hidden: np.ndarray
    hidden_bias: np.ndarray
    output: np.ndarray
    shortcut: np.ndarray

    @classmethod
    def untrained(cls, items: int) -> "SequenceModel":
        random = np.random.default_rng(0)
        inputs = len(VIEWS) * DIMENSIONS

        def noise(scale: float, *shape: int) -> np.ndarray:
            return scale * random.standard_normal(shape, np.float32)

        return cls(
            vectors=noise(0.05, items, DIMENSIONS),
            hidden=noise(inputs**-0.5, inputs, HIDDEN_UNITS),
            hidden_bias=np.zeros(HIDDEN_UNITS, np.float32),
            output=noise(0.3 * HIDDEN_UNITS**-0.5, HIDDEN_UNITS, DIMENSIONS),
            shortcut=np.tile(0.3 * np.eye(DIMENSIONS, dtype=np.float32), (len(VIEWS), 1)),
        )

    def carried_over(self, rows: np.ndarray) -> "SequenceModel":
        """A copy whose item i is this model's `rows[i]`, or an untrained one for -1."""
        vectors = SequenceModel.untrained(len(rows)).vectors
        vectors[rows >= 0] = self.vectors[rows[rows >= 0]]
        layers = (self.hidden, self.hidden_bias, self.output, self.shortcut)
        return SequenceModel(vectors, *(layer.copy() for layer in layers))

    def intents(self, earlier_rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(users, DIMENSIONS) from item rows (users, DEPTH; -1 for none) and their view weights."""
        return self._forward(earlier_rows, weights)[2]

    def _forward(
        self, earlier_rows: np.ndarray, weights: np.ndarray, kept: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pooled = weighted_sums(self.vectors, earlier_rows, weights).reshape(len(earlier_rows), -1)
        if kept is not None:
            pooled *= kept
        active = np.maximum(pooled @ self.hidden + self.hidden_bias, 0)
        intents = active @ self.output + pooled @ self.shortcut
        intents[:, -1] = 1
        return pooled, active, intents

    def train(
        self,
        data: Sequences,
        positions: np.ndarray,
        settled: np.ndarray | None = None,
        rate: float = 1.0,
        dropout: float = 0.0,
        pull: Callable[[np.ndarray, float], None] | None = None,
    ) -> None:
        """Predict each of `positions` from those before it, STEP_EXAMPLES at a time. `rate` falls to 0.

        `settled` says how many of each item's uses an earlier training has seen. The more there are, the
        less that item's vector and the layers move, so that a short refit does not undo a long one.

        Two things keep many epochs from learning the log by heart. `dropout` is the share of the pooled
        inputs that each example goes without. `pull` may change the vectors now and then, and is told how
        many epochs have passed since it last did, counted at the rate of the moment.
        """
        random = np.random.default_rng(len(positions))
        uses = np.bincount(data.items, minlength=len(self.vectors))
        chances = np.sqrt(uses + 0.1)
        chances /= chances.sum()
        cumulative = np.cumsum(chances)
        correction = np.log(-np.expm1(NEGATIVES * np.log1p(-0.999 * chances))).astype(np.float32)
        settled = np.zeros(len(uses)) if settled is None else settled
        layers = Adam([self.hidden, self.hidden_bias, self.output, self.shortcut])
        scratch = np.full(len(self.vectors), -1, np.int32)
        adagrad = _Adagrad(self.vectors, (0.1 + MEMORY * settled).astype(np.float32), scratch)
        novelty = 1 - float(settled.sum()) / len(data.items)
        # Each step takes a run of these rows, which is far cheaper than drawing its own.
        shape = (4 * STEP_EXAMPLES if dropout else 0, len(self.hidden))
        masks = (random.random(shape, np.float32) >= dropout) / np.float32(1 - dropout)
        between_pulls = STEP_EXAMPLES * max(len(positions) // (PULLS * STEP_EXAMPLES) + 1, SHRINK_STEPS)
        for begin in range(0, len(positions), STEP_EXAMPLES):
            at = positions[begin : begin + STEP_EXAMPLES]
            pace = rate * (1 - begin / len(positions))
            if begin % (SHRINK_STEPS * STEP_EXAMPLES) == 0:
                examples = min(SHRINK_STEPS * STEP_EXAMPLES, len(positions) - begin)
                self.vectors *= math.exp(-pace * novelty * SHRINK_PER_EPOCH * examples / len(data.items))
            if pull and begin and begin % between_pulls == 0:
                pull(self.vectors, pace * between_pulls / len(data.items))
            earlier_rows, weights = preceding(data, at)
            kept = masks[random.integers(len(masks) - len(at)) :][: len(at)] if dropout else None
            pooled, active, intents = self._forward(earlier_rows, weights, kept)
            wanted = data.items[at]
            sampled = np.unique(np.searchsorted(cumulative[:-1], random.random(NEGATIVES)))
            right, wrong = self.vectors[wanted], self.vectors[sampled]
            odds = intents @ wrong.T
            odds -= np.einsum("ij,ij->i", intents, right)[:, None]
            odds -= correction[sampled]
            np.exp(np.minimum(odds, 30, out=odds), out=odds)
            _strike_seen(odds, data, at, sampled, scratch)
            total = odds.sum(axis=1, keepdims=True)
            hit, miss = 1 / (1 + total), total / (1 + total)

            d_intents = hit * (odds @ wrong) - miss * right
            d_intents[:, -1] = 0
            d_active = (d_intents @ self.output.T) * (active > 0)
            d_pooled = d_active @ self.hidden.T + d_intents @ self.shortcut.T
            if kept is not None:
                d_pooled *= kept
            layers.step(
                [pooled.T @ d_active, d_active.sum(axis=0), active.T @ d_intents, pooled.T @ d_intents],
                LAYER_RATE * pace * novelty,
            )
            d_earlier = weights.transpose(0, 2, 1) @ d_pooled.reshape(len(at), len(VIEWS), DIMENSIONS)
            rows = np.concatenate([earlier_rows.ravel(), wanted, sampled], dtype=np.int32)
            slopes = [d_earlier.reshape(-1, DIMENSIONS), -miss * intents, odds.T @ (hit * intents)]
            _descend(adagrad, rows, np.concatenate(slopes), VECTOR_RATE * pace)


def preceding(data: Sequences, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The DEPTH items before each of these positions, and their view weights."""
    earlier = at[:, None] - np.arange(1, DEPTH + 1)
    present = earlier >= data.begins[at][:, None]
    earlier *= present
    earlier_rows = np.where(present, data.items[earlier], np.int32(-1))
    return earlier_rows, view_weights(present, data.seconds[earlier])


@kernel
def _strike_seen(
    odds: np.ndarray, data: Sequences, at: np.ndarray, sampled: np.ndarray, columns: np.ndarray
) -> None:
    """Set `odds` (at, sampled) to 0 where the user at that position has had that item.

    `columns` is scratch of (items,), left all -1.
    """
    items, begins = data.items, data.begins
    for column in range(len(sampled)):
        columns[sampled[column]] = column
    for example in range(len(at)):
        position = at[example]
        for earlier in range(max(begins[position], position - SEEN_DEPTH), position + 1):
            if columns[items[earlier]] >= 0:
                odds[example, columns[items[earlier]]] = 0
    for item in sampled:
        columns[item] = -1


@kernel(fastmath=True)
def _descend(adagrad: _Adagrad, rows: np.ndarray, slopes: np.ndarray, rate: float) -> None:
    """One Adagrad step for each distinct one of `rows` (n,) but -1, on the sum of its `slopes`.

    `slopes` is (n, DIMENSIONS), and is overwritten with those sums.
    """
    vectors, squares, firsts = adagrad
    for i in range(len(rows)):
        if rows[i] >= 0 and firsts[rows[i]] < 0:
            firsts[rows[i]] = i
        elif rows[i] >= 0:
            total, part = slopes[firsts[rows[i]]], slopes[i]
            for d in range(len(total)):
                total[d] += part[d]
    for i in range(len(rows)):
        row = rows[i]
        if row >= 0 and firsts[row] == i:
            firsts[row] = -1
            square = np.float32(0)
            for d in range(slopes.shape[1]):
                square += slopes[i, d] * slopes[i, d]
            squares[row] += square / DIMENSIONS
            step = np.float32(rate / np.sqrt(squares[row]))
            for d in range(slopes.shape[1]):
                vectors[row, d] -= step * slopes[i, d]
