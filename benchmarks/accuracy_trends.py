"""The plain method that the trending list is compared with: counts that decay at one half-life."""

import numpy as np

from stream_rec.evaluation.history import History
from stream_rec.evaluation.splits import Split, places_of
from stream_rec.signals.records import times_of

HALF_LIVES = {"5 min": 300, "1 hour": 3600, "6 hours": 6 * 3600, "1 day": 86400, "1 week": 7 * 86400}


def decayed_counts(history: History, split: Split, half_life: float, k: int) -> np.ndarray:
    """(questions, k) item keys for a replay, without the user's own. Each user's first like counts."""
    places, liked = places_of(history.profiles), history.firsts(history.weights > 0)
    liked = liked[np.argsort(places[liked])]
    items, times = history.items[liked], times_of(history.profiles.records)[liked] / half_life
    counts, lists, done = np.full(len(history.keys), -np.inf), np.zeros((len(split), k), np.uint64), 0
    for question, end in enumerate(np.searchsorted(places[liked], split.places)):
        np.logaddexp2.at(counts, items[done:end], times[done:end])  # forward decay, as logarithms
        scores, done = counts.copy(), end
        scores[history.items[history.profiles.starts[split.users[question]] : split.ends[question]]] = -np.inf
        best = np.argpartition(-scores, k)[:k]
        lists[question] = history.keys[best[np.argsort(-scores[best])]]
    return lists
