"""What every classic model has in common."""

from abc import ABC, abstractmethod

import numpy as np

from stream_rec.schema.items import Interests
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable, digest


def best_first(scores: np.ndarray, k: int) -> np.ndarray:
    """The positions of the `k` highest scores, highest first. Ties go to the earlier position."""
    contenders = np.arange(len(scores))
    if 0 < k < len(scores):
        contenders = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
    return contenders[np.argsort(-scores[contenders], kind="stable")[:k]]


class ClassicModel(ABC):
    """Scores the items in `keys` (sorted) for any profile, also one that was not in the fit.

    A fitted model may be used from several threads.
    """

    def __init__(self, keys: np.ndarray, signals: SignalTable) -> None:
        self.keys = keys
        self._signals = signals

    def scores(self, profile: Profiles, interests: Interests | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Item keys (uint64) and their finite scores, in no order, the user's own items included.

        Items on which the model has no opinion are left out, so both are empty for an unknown user.
        """
        columns, values = self._known(profile)
        if not len(columns) and not self._reads(interests):
            return self.keys[:0], np.zeros(0)
        scores = self._score(columns, values, interests)
        scored = np.flatnonzero(scores)
        return self.keys[scored], scores[scored].astype(np.float64)

    def top(
        self, profile: Profiles, k: int, interests: Interests | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The at most `k` best positive `scores`, best first, without the items the user has acted on."""
        keys, scores = self.scores(profile, interests)
        rows = digest(profile.records, self._signals)
        fresh = (scores > 0) & ~np.isin(keys, rows["item"][rows["last"] >= 0])
        best = best_first(scores[fresh], k)
        return keys[fresh][best], scores[fresh][best]

    def _known(self, profile: Profiles) -> tuple[np.ndarray, np.ndarray]:
        """The user's items as positions in `keys`, least recent first, and their non-zero strengths."""
        rows = digest(profile.records, self._signals)
        rows = rows[np.argsort(rows["last"])]
        columns = np.searchsorted(self.keys, rows["item"])
        known = (columns < np.searchsorted(self.keys, rows["item"], "right")) & (rows["strength"] != 0)
        return columns[known], rows["strength"][known].astype(np.float64)

    def _reads(self, interests: Interests | None) -> bool:
        """Whether the model can score from these stated interests alone."""
        return False

    @abstractmethod
    def _score(self, columns: np.ndarray, values: np.ndarray, interests: Interests | None) -> np.ndarray:
        """One score for each of `keys`; 0 for no opinion."""
