"""Learning `Habits`: facts about each item from all its users, and the weights from the latest repeats."""

from itertools import pairwise

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.feeds.orders.companions import MIN_USERS, most_taken
from stream_rec.engine.feeds.orders.habits import PRIOR, Habits, Moments, no_habits, repeatables
from stream_rec.engine.feeds.orders.takings import Takings

EXAMPLE_SHARE = 0.2  # the latest share of the visits with a repeat, which the weights are learned on
STAGES = 6  # the facts are worked out again this often along those, and never see the visit to predict
MAX_EXAMPLES, MAX_EXAMPLE_TAKINGS = 3000, 600_000  # visits, and the takings before them
PRIOR_EXAMPLES = 5.0  # how firmly the weights are held to PRIOR
PRIOR_USERS = 3.0  # average users that each item is taken to have had
HALF_LIFE = 7 * 86400  # of `recent_users`


def fit_habits(takings: Takings, kinds: np.ndarray) -> Habits:
    runs = _Runs(takings)
    repeats = np.unique(takings.visits[runs.order[runs.is_repeat]])
    if not len(repeats):
        return no_habits(kinds)
    bounds, visits, examples = takings.visit_starts, _sample(repeats, takings), []
    for stage in filter(len, np.array_split(visits, STAGES)):
        ends = bounds[stage]
        moments = Moments(
            takings.starts[takings.users_at(ends)], ends, takings.seconds[ends].astype(np.float64)
        )
        own = repeatables(takings, moments, runs.habits(moments.seconds[0], kinds))
        for visit, (begin, end) in zip(stage, pairwise(own.starts), strict=True):
            taken = np.isin(own.items[begin:end], takings.items[bounds[visit] : bounds[visit + 1]])
            examples.append((own.features[begin:end], taken / taken.sum()))
    return runs.habits(np.inf, kinds)._replace(weights=_weights(examples))


def _sample(visits: np.ndarray, takings: Takings) -> np.ndarray:
    """Some of the latest of these visits, in time order."""
    begins = takings.visit_starts[visits]
    latest = np.argsort(takings.seconds[begins], kind="stable")[int(len(visits) * (1 - EXAMPLE_SHARE)) :]
    drawn = np.random.default_rng(0).permutation(len(latest))[:MAX_EXAMPLES]
    earlier = (begins - takings.starts[takings.users_at(begins)])[latest[drawn]]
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


class _Runs:
    """A run is one user's takings of one item. `order` has the takings run after run, each in time order."""

    def __init__(self, takings: Takings) -> None:
        self.order = np.argsort(takings.items, kind="stable").astype(np.int32)
        items = takings.items[self.order]
        new_item = np.append(True, items[1:] != items[:-1])[: len(items)]
        self._takings, self._keys = takings, items[new_item]
        users = np.repeat(np.arange(len(takings.starts) - 1, dtype=np.int32), np.diff(takings.starts))[
            self.order
        ]
        self.is_repeat = ~new_item & (np.diff(users, prepend=np.int32(-1)) == 0)
        self._begins = np.flatnonzero(~self.is_repeat).astype(np.int32)
        self._items, self._users = np.cumsum(new_item[self._begins], dtype=np.int32) - 1, users[self._begins]

    def habits(self, until: float, kinds: np.ndarray) -> Habits:
        """With the facts as they stood before `until`. What rests on one user alone is left out."""
        runs = self.order, self._begins, self._items, self._users
        fans, chances, repeats, regulars, intervals, recent = _sums(
            self._takings, runs, len(self._keys), until
        )
        if not regulars.any():
            return no_habits(kinds)
        rates = (repeats + PRIOR_USERS) / (chances * repeats.sum() / chances.sum() + PRIOR_USERS)
        usual = intervals.sum() / regulars.sum()
        intervals = np.where(regulars >= MIN_USERS, (intervals + usual) / (regulars + 1), usual)
        kept = most_taken(fans)
        facts = np.column_stack([intervals, np.log(rates), np.log1p(recent), np.log1p(fans)])[kept]
        rows = np.vstack([facts, [usual, 0, 0, np.log1p(1)]])
        return Habits(self._keys[kept], rows.astype(np.float32), PRIOR, kinds)


@kernel
def _sums(takings: Takings, runs: tuple[np.ndarray, ...], size: int, until: float) -> np.ndarray:
    """(6, items): sums over each item's users, of the takings before `until`.

    They are: the users, their later visits, their repeats, those with a repeat, the logarithms of those
    users' mean intervals, and the users again, fading by HALF_LIFE since their last taking. Visits and
    repeats enter by a root, so that neither a daily customer nor a long membership outweighs the others.
    """
    (order, begins, items, users), seconds, visits = runs, takings.seconds, takings.visits
    latest_visits, now = np.zeros(len(takings.starts), np.int64), 0
    for user in range(len(takings.starts) - 1):
        for at in range(takings.starts[user], takings.starts[user + 1]):
            if seconds[at] < until:
                latest_visits[user], now = visits[at], max(now, seconds[at])
    sums = np.zeros((size, 6))
    for run in range(len(begins)):
        own, times = order[begins[run] : begins[run + 1] if run + 1 < len(begins) else len(order)], 0
        while times < len(own) and seconds[own[times]] < until:
            times += 1
        if times:
            first, last = own[0], own[times - 1]
            later = np.sqrt(np.sqrt(latest_visits[users[run]] - visits[first]))
            interval = np.log((seconds[last] - seconds[first]) / (times - 1)) if times > 1 else 0.0
            fading = np.exp2((seconds[last] - now) / HALF_LIFE)
            for column, value in enumerate(
                (1.0, later, np.sqrt(times - 1), 1.0 * (times > 1), interval, fading)
            ):
                sums[items[run], column] += value
    return sums.T
