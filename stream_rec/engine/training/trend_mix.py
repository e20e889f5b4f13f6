"""Learning the trending list: which half-lives foretell what users take next in this stream.

Only the weights are learned, and none is negative. So what the counts promise holds for any mix: one user
alone is not counted, newcomers count for less, and a skip never raises an item.
"""

import numpy as np

from stream_rec.engine.state.trends import HALF_LIVES, TrendMix
from stream_rec.engine.training.replay import Replay

MAX_EXAMPLES = 8000
MIN_EXAMPLES = 300
DEPTH = 50  # a target counts for less the lower it is ranked, and for nothing below this place
RIVALS = 100
_WEIGHTS = (1e-6, 1e-4, 0.001, 0.004, 0.016, 0.06, 0.25, 0.5, 1, 2, 4, 16)  # against the largest so far
_SIGNAL_SHARES = (0.0, 0.5, 1.0)
_LEAST_WEIGHT = 1e-6  # of the largest
_ROUNDS = 4
_LEAST_GAIN = 1.002  # a change that gains less is likely to be chance


class TrendExamples:
    """What trending was made of, for a target and for the leading items, just before the target.

    Every target counts alike, so that a few heavy events cannot steer the mix.
    """

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._ingredients: list[np.ndarray] = []  # see `Trends.ingredients`. Column 0 is the target

    def add(self, positions: np.ndarray) -> None:
        """Take these records of the history as targets. The replay stands before them."""
        evidence, profiles = self._replay.engine.evidence, self._replay.profiles_before(positions)
        # The leaders of every board, by their best place on any.
        leaders = evidence.trends.leaders().ravel()
        leaders = leaders[np.sort(np.unique(leaders, return_index=True)[1])]
        targets = evidence.table.find(self._replay.history.records["item"][positions])
        for user, target in enumerate(targets.tolist()):
            own = evidence.table.find(profiles[user].records["item"])
            rivals = leaders[~np.isin(leaders, own, kind="table")][:RIVALS]
            if target in rivals:  # no mix would list any other
                slots = np.full(RIVALS, -1, np.int32)
                slots[: len(rivals)] = rivals[np.argsort(rivals != target)]
                self._ingredients.append(evidence.trends.ingredients(slots))

    def learn(self, current: TrendMix) -> TrendMix:
        """From `current` or the best single half-life, change one weight at a time while that helps."""
        if len(self._ingredients) < MIN_EXAMPLES:
            return current
        ingredients = np.array(self._ingredients)

        def quality(mix: TrendMix) -> float:
            scores = mix.scores(ingredients)
            ahead = np.minimum(np.count_nonzero(scores[:, 1:] >= scores[:, :1], axis=1), DEPTH)
            return float(np.mean(1 / np.log2(2 + ahead)) - 1 / np.log2(2 + DEPTH))

        alone = np.maximum(np.eye(len(HALF_LIVES)), _LEAST_WEIGHT).tolist()
        best = max([current, *(current._replace(spans=tuple(spans)) for spans in alone)], key=quality)
        for _ in range(_ROUNDS):
            start = best
            for part in range(len(HALF_LIVES) + 1):
                rival = max(_variations(best, part), key=quality)
                best = rival if quality(rival) > _LEAST_GAIN * quality(best) else best
            if best == start:
                break
        return best


def _variations(mix: TrendMix, part: int) -> list[TrendMix]:
    """With other weights for the half-life of this number, or past the last with other signal shares."""
    if part == len(HALF_LIVES):
        return [mix._replace(signal=share) for share in _SIGNAL_SHARES]
    spans = np.tile(mix.spans, (len(_WEIGHTS), 1))
    spans[:, part] = _WEIGHTS
    spans = np.maximum(spans / spans.max(axis=1, keepdims=True), _LEAST_WEIGHT)
    return [mix._replace(spans=tuple(weights)) for weights in spans.tolist()]
