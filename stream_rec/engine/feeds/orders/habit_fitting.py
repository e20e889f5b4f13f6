"""Learning `Habits`: facts about each item from all its users, and the weights from the latest repeats."""

from itertools import pairwise

import numpy as np

from stream_rec.engine.feeds.orders.companions import MIN_USERS
from stream_rec.engine.feeds.orders.habits import PRIOR, Habits, Moments, no_habits, repeatables
from stream_rec.engine.feeds.orders.takings import Takings
from stream_rec.engine.interactions import MAX_FITTED_ITEMS

EXAMPLE_SHARE = 0.2  # the latest share of the visits with a repeat, which the weights are learned on
STAGES = 6  # the facts are worked out again this often along those, and never see the visit to predict
MAX_EXAMPLES, MAX_EXAMPLE_TAKINGS = 3000, 600_000  # visits, and the takings before them
PRIOR_EXAMPLES = 5.0  # how firmly the weights are held to PRIOR
PRIOR_USERS = 3.0  # average users that each item is taken to have had
HALF_LIFE = 7 * 86400  # of `recent_users`


def fit_habits(takings: Takings, kinds: np.ndarray) -> Habits:
    series = _Series(takings)
    repeats = np.unique(takings.visits[series.order[series.is_repeat]])
    if not len(repeats):
        return no_habits(kinds)
    bounds, users = takings.visit_starts, takings.users
    visits = _sample(repeats, takings)
    examples = []
    for stage in filter(len, np.array_split(visits, STAGES)):
        ends = bounds[stage]
        moments = Moments(takings.starts[users[ends]], ends, takings.seconds[ends].astype(np.float64))
        own = repeatables(takings, moments, series.habits(moments.seconds[0], kinds))
        for visit, (begin, end) in zip(stage, pairwise(own.starts), strict=True):
            taken = np.isin(own.items[begin:end], takings.items[bounds[visit] : bounds[visit + 1]])
            examples.append((own.features[begin:end], taken / taken.sum()))
    return series.habits(np.inf, kinds)._replace(weights=_weights(examples))


def _sample(visits: np.ndarray, takings: Takings) -> np.ndarray:
    """Some of the latest of these visits, in time order."""
    begins = takings.visit_starts[visits]
    latest = np.argsort(takings.seconds[begins], kind="stable")[int(len(visits) * (1 - EXAMPLE_SHARE)) :]
    drawn = np.random.default_rng(0).permutation(len(latest))[:MAX_EXAMPLES]
    earlier = (begins - takings.starts[takings.users[begins]])[latest[drawn]]
    return visits[latest[np.sort(drawn[np.cumsum(earlier) <= MAX_EXAMPLE_TAKINGS])]]


def _weights(examples: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """A conditional logit (McFadden, 1974): a softmax over the user's items, for those that the visit took.

    An example is the features of (items, FEATURES), and each item's share of the visit's repeats.
    """
    from scipy.optimize import minimize

    features, taken = (np.concatenate(part, dtype=np.float64) for part in zip(*examples, strict=True))
    lengths = [len(shares) for _, shares in examples]
    starts = np.cumsum([0, *lengths[:-1]])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = features @ weights
        logits -= np.repeat(np.maximum.reduceat(logits, starts), lengths)
        logits -= np.repeat(np.log(np.add.reduceat(np.exp(logits), starts)), lengths)
        away = weights - PRIOR
        slope = (np.exp(logits) - taken) @ features + 2 * PRIOR_EXAMPLES * away
        return PRIOR_EXAMPLES * away @ away - taken @ logits, slope

    return minimize(loss, PRIOR, jac=True, method="L-BFGS-B", tol=1e-6).x.astype(np.float32)


class _Series:
    """The takings by item, then user, then time. A run is one user's takings of one item."""

    def __init__(self, takings: Takings) -> None:
        self.order = np.argsort(takings.items, kind="stable")
        items, users = takings.items[self.order], takings.users[self.order]
        new_item = np.append(True, items[1:] != items[:-1])[: len(items)]
        self.is_repeat = ~new_item & (np.diff(users, prepend=-1) == 0)
        self._takings, self._keys, self._seconds = takings, items[new_item], takings.seconds[self.order]
        self._begins = np.flatnonzero(~self.is_repeat)
        self._items, self._users = (np.cumsum(new_item) - 1)[self._begins], users[self._begins]

    def habits(self, until: float, kinds: np.ndarray) -> Habits:
        """With the facts as they stood before `until`. What rests on one user alone is left out."""
        takings, size = self._takings, len(self._keys)
        times = np.add.reduceat(self._seconds < until, self._begins, dtype=np.int64)
        if times.max() < 2:
            return no_habits(kinds)
        begins, items, users, times = (a[times > 0] for a in (self._begins, self._items, self._users, times))
        first, last = self._seconds[begins], self._seconds[begins + times - 1]
        fans, again = np.bincount(items, minlength=size), times > 1

        # Roots, so that neither a daily customer nor a long membership outweighs the others.
        earlier = np.append(0, np.cumsum(takings.seconds < until))[takings.starts]
        latest_visits = takings.visits[takings.starts[:-1] + np.diff(earlier) - 1]
        chances = (latest_visits[users] - takings.visits[self.order[begins]]) ** 0.25
        repeats = np.sqrt(times - 1)
        expected = np.bincount(items, chances, size) * repeats.sum() / chances.sum()
        rates = (np.bincount(items, repeats, size) + PRIOR_USERS) / (expected + PRIOR_USERS)

        intervals = np.log((last - first)[again] / (times[again] - 1))
        usual, regulars = intervals.mean(), np.bincount(items[again], minlength=size)
        apart = np.bincount(items[again], intervals - usual, size) * (regulars >= MIN_USERS)
        recent = np.bincount(items, np.exp2((last - last.max()) / HALF_LIFE), size)

        kept = np.sort(np.argsort(-fans, kind="stable")[:MAX_FITTED_ITEMS])
        kept = kept[fans[kept] >= MIN_USERS]
        facts = [usual + apart / (regulars + 1), np.log(rates), np.log1p(recent), np.log1p(fans)]
        rows = np.vstack([np.column_stack(facts)[kept], [usual, 0, 0, np.log1p(1)]])
        return Habits(self._keys[kept], rows.astype(np.float32), PRIOR, kinds)
