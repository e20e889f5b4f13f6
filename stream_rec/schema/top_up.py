"""How a list that falls short is filled from trending. The client shares this, so it is plain Python."""

from collections.abc import Iterable, Mapping
from itertools import islice


def topped_up(own: Mapping[str, float], trending: Iterable[tuple[str, float]], k: int) -> dict[str, float]:
    """At most k items with their scores: `own`, and then the trending ones that it does not have.

    Both come best first. Trending scores are at most 1, and are scaled so that the list's never rise.
    """
    scores, ceiling = dict(own), min(own.values(), default=1.0)
    for item_id, score in trending:
        scores.setdefault(item_id, score * ceiling)
    return dict(islice(scores.items(), k))
