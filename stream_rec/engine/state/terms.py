"""An item's metadata, or a user's stated interests, as a sparse vector of named terms.

A vector depends on that one item alone, so it is ready the moment the item arrives.
"""

import heapq
import math
import re
from collections import Counter
from collections.abc import Mapping

from stream_rec.schema.items import Interests, Item

MAX_TERMS = 32
# The length of each kind of metadata, beside the tags' 1.
FEATURES_WEIGHT = 0.7
RANGES_WEIGHT = 0.5
TITLE_WEIGHT = 0.7
DESCRIPTION_WEIGHT = 0.5
# The widths of the ranges that a quantity falls in, as differences of logarithms: a factor of 2.7, a factor
# of 1.35, and half a percent, which among years is a decade.
RANGE_WIDTHS = (1.0, 0.3, 0.005)

_WORD = re.compile(r"\w{2,}")

Terms = dict[str, float]


def named_terms(metadata: Item | Interests) -> Terms:
    """Tags and numeric features, unscaled. A tag is a feature of value 1, and letter case is ignored."""
    return _named(dict.fromkeys(metadata.tags, 1.0) | metadata.features)


def unit_terms(metadata: Item | Interests) -> Terms:
    """At most MAX_TERMS terms, of length 1 together; empty without metadata.

    Each kind of metadata is scaled on its own first, so neither a long description nor a price in the
    thousands can drown the tags.
    """
    terms = scaled(_named(dict.fromkeys(metadata.tags, 1.0)), 1.0)
    parts = _feature_parts(_named(metadata.features)) if metadata.features else []
    if isinstance(metadata, Item):
        if metadata.title:
            parts.append(scaled(_words(metadata.title, 12), TITLE_WEIGHT))
        if metadata.description:
            parts.append(scaled(_words(metadata.description, 16), DESCRIPTION_WEIGHT))
    for part in parts:
        for term, weight in part.items():
            terms[term] = terms.get(term, 0.0) + weight
    if len(terms) > MAX_TERMS:
        terms = dict(heapq.nlargest(MAX_TERMS, terms.items(), key=lambda pair: abs(pair[1])))
    return scaled(terms, 1.0)


def _named(values: Mapping[str, float]) -> Terms:
    return {f"={name.casefold()}": value for name, value in values.items()}


def _feature_parts(features: Terms) -> list[Terms]:
    """How much the item has of each feature, and the ranges in which those beyond ±1 fall.

    The first levels off, so all that two prices can have in common is a range. A range that nearly every
    item is in counts for little, like any common term, so a feature is compared at the widths that suit it.
    """
    degrees = {term: 2 * value / (1 + abs(value)) for term, value in features.items()}
    ranges = {
        f"{term}{'<>'[value > 0]}{width}:{math.log(abs(value)) // width}": 1.0
        for term, value in features.items()
        if abs(value) > 1
        for width in RANGE_WIDTHS
    }
    length = FEATURES_WEIGHT * min(math.hypot(*degrees.values()), 1)
    return [scaled(degrees, length), scaled(ranges, RANGES_WEIGHT)]


def scaled(terms: Terms, length: float) -> Terms:
    norm = math.hypot(*terms.values())
    return {term: weight / norm * length for term, weight in terms.items() if weight}


def _words(text: str, limit: int) -> Terms:
    """The most telling words. Length stands in for rarity, which one item cannot know."""
    counts = Counter(_WORD.findall(text.casefold()))
    weights = {word: (1 + math.log(n)) * min(len(word), 6) ** 2 for word, n in counts.items()}
    return dict.fromkeys(heapq.nlargest(limit, weights, key=weights.__getitem__), 1.0)
