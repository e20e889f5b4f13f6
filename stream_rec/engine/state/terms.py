"""An item's metadata, or a user's stated interests, as a sparse vector of named terms.

A vector depends on that one item alone, so it is ready the moment the item arrives.
"""

import heapq
import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from stream_rec.schema.items import Interests, Item

MAX_TERMS = 32
TITLE_WEIGHT = 0.7
DESCRIPTION_WEIGHT = 0.5
SKETCH_DIRECTIONS = 256
SKETCH_TERMS = 12

_WORD = re.compile(r"\w{2,}")

Terms = dict[str, float]


def named_terms(metadata: Item | Interests) -> Terms:
    """Tags and numeric features, unscaled. A tag is a feature of value 1, and letter case is ignored."""
    terms = {f"={tag.casefold()}": 1.0 for tag in metadata.tags or ()}
    terms.update((f"={name.casefold()}", value) for name, value in (metadata.features or {}).items())
    return terms


def unit_terms(metadata: Item | Interests) -> Terms:
    """At most MAX_TERMS terms, of length 1 together; empty without metadata.

    Each kind of metadata is scaled on its own first, so a long description cannot drown the tags.
    """
    squashed = {term: math.asinh(value) for term, value in named_terms(metadata).items()}
    terms = _scaled(squashed, 1.0)
    if isinstance(metadata, Item):
        for part in (
            _scaled(_words(metadata.title, 12), TITLE_WEIGHT),
            _scaled(_words(metadata.description, 16), DESCRIPTION_WEIGHT),
            _scaled(_sketch(metadata.embedding), 1.0),
        ):
            for term, weight in part.items():
                terms[term] = terms.get(term, 0.0) + weight
    if len(terms) > MAX_TERMS:
        terms = dict(heapq.nlargest(MAX_TERMS, terms.items(), key=lambda pair: abs(pair[1])))
    return _scaled(terms, 1.0)


def _scaled(terms: Terms, length: float) -> Terms:
    norm = math.hypot(*terms.values())
    return {term: weight / norm * length for term, weight in terms.items() if weight}


def _words(text: str | None, limit: int) -> Terms:
    """The most telling words. Length stands in for rarity, which one item cannot know."""
    if not text:
        return {}
    counts = Counter(_WORD.findall(text.casefold()))
    weights = {word: (1 + math.log(n)) * min(len(word), 6) ** 2 for word, n in counts.items()}
    return dict.fromkeys(heapq.nlargest(limit, weights, key=weights.__getitem__), 1.0)


def _sketch(embedding: Sequence[float] | None) -> Terms:
    """The random directions that an embedding points along most (Dasgupta, Stevens and Navlakha, 2017).

    Close embeddings share most of them. Pairs of the first four are rarer terms, which find
    the closest items in a large catalogue.
    """
    if not embedding or not any(embedding):
        return {}
    vector = np.asarray(embedding, np.float64)
    along = _directions(len(vector)) @ (vector / np.abs(vector).max())
    best = np.argsort(-along)[:SKETCH_TERMS].tolist()
    terms = {f"~{direction}": 1 - place / (2 * SKETCH_TERMS) for place, direction in enumerate(best)}
    return terms | {f"~{a},{b}": 0.5 for a, b in combinations(sorted(best[:4]), 2)}


@lru_cache(maxsize=8)
def _directions(dimensions: int) -> np.ndarray:
    directions = np.random.default_rng(dimensions).standard_normal((SKETCH_DIRECTIONS, dimensions))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)
