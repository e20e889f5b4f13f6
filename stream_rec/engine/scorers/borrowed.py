"""The vector that an item would have in the sequence model, told from its content alone.

It is the content scorer's part of the model. It knows what a match of terms cannot: that those who buy tea
cups go on to buy saucers, and that more people watch one genre than another.
"""

from dataclasses import dataclass, fields

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.context import Context
from stream_rec.engine.scorers import sequence
from stream_rec.engine.scorers.base import FitInput, Fitter
from stream_rec.engine.scorers.described import described_items
from stream_rec.engine.state.evidence import Evidence
from stream_rec.engine.state.term_index import FULL_LEVEL, LEVEL_BITS, LEVEL_MASK
from stream_rec.engine.vectors.regression import ridge, sharpen

PART = "content"
MAX_EXAMPLES = 100_000  # the latest, which bounds the time of a fit


@dataclass(frozen=True)
class ContentMap:
    """An item's vector is the sum of these rows, each times the item's weight of that term or dimension."""

    keys: np.ndarray  # of the terms, ascending
    terms: np.ndarray  # (keys, the sequence model's dimensions)
    given: np.ndarray  # a row for each dimension of `ContentIndex.given`
    texts: np.ndarray  # and of `ContentIndex.texts`

    def __bool__(self) -> bool:
        return bool(len(self.terms) or len(self.given) or len(self.texts))


def fit(given: FitInput) -> ContentMap:
    """A quick refit moves the sequence model's vectors so little that it keeps the map."""
    if (earlier := given.previous.parts.get(PART)) and not given.thorough:
        return earlier
    network, data = given.parts[sequence.NAME], given.data.sequences
    if (described := described_items(given)) is None:
        return ContentMap(np.zeros(0, np.uint64), *[network.vectors[:0]] * 3)
    items, keys, inputs, given_dimensions = described
    weights = ridge(inputs, network.vectors[items] - network.vectors[items].mean(axis=0))

    rows = np.full(len(network.vectors), -1)
    rows[items] = np.arange(len(items))
    positions = data.predictable()
    positions = positions[(rows >= 0)[data.items][positions]]
    sharpen(weights, inputs, rows, network, data, data.latest(positions, MAX_EXAMPLES))
    return ContentMap(keys, *np.split(weights, [len(keys), len(keys) + given_dimensions]))


FITTER = Fitter(fit, tuple(f"content_{array.name}" for array in fields(ContentMap)), ContentMap)


def logits(evidence: Evidence, context: Context, candidates: np.ndarray) -> np.ndarray:
    """(users, width): the logarithm of each candidate's chance to come next, up to a constant for each user.

    It is 0 before there is a map, and for a user who has no item that the sequence model knows.
    """
    part, content = evidence.fitted.parts.get(PART), evidence.content
    if not part:
        return np.zeros(candidates.shape, np.float32)
    intents = _if_known(sequence.intents_of(evidence, context), evidence.table.model_rows, context.recent)
    rows = content.vocabulary.rows_among(part.keys)
    found = _by_terms(part.terms, rows, content.index.terms, intents, candidates)
    for kind, weights in ((content.given, part.given), (content.texts, part.texts)):
        if kind.dimensions == len(weights) > 0:
            found += kind.products((intents @ weights.T)[:, None], candidates)[:, 0]
    return found


@kernel
def _if_known(intents: np.ndarray, model_rows: np.ndarray, recent: np.ndarray) -> np.ndarray:
    """The `intents` of the users who have a fitted item among their `recent` slots, and 0 for the others."""
    known = np.zeros_like(intents)
    for user in range(len(recent)):
        for age in range(recent.shape[1]):
            if model_rows[recent[user, age]] >= 0:
                known[user] = intents[user]
                break
    return known


@kernel(fastmath=True)
def _by_terms(
    vectors: np.ndarray, rows: np.ndarray, terms: np.ndarray, intents: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """(users, width): each user's intent times the weighted `vectors` of each candidate's packed `terms`.

    `rows` has the row of `vectors` for each number of a term, or -1.
    """
    found = np.zeros(candidates.shape, np.float32)
    for user in range(len(candidates)):
        for c in range(candidates.shape[1]):
            slot = candidates[user, c]
            for t in range(terms.shape[1]):
                term = terms[slot, t]
                if term == 0:
                    break
                row = rows[np.uint32(term >> LEVEL_BITS)]
                if row >= 0:
                    total = np.float32(0)
                    for d in range(vectors.shape[1]):
                        total += intents[user, d] * vectors[row, d]
                    found[user, c] += (
                        total * np.float32(np.int8(term & LEVEL_MASK)) * np.float32(1 / FULL_LEVEL)
                    )
    return found
