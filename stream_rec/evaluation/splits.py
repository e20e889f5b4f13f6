"""The protocols: which events a model may see, when it is asked, and what the right answers are."""

from dataclasses import dataclass

import numpy as np

from stream_rec.errors import StreamRecError
from stream_rec.evaluation.history import History
from stream_rec.evaluation.plan import Plan, Protocol
from stream_rec.signals.records import Profiles, times_of


@dataclass(frozen=True)
class Split:
    """`played` is played in time order, and each question asks for one user's list along the way.

    Question q is put when `places[q]` events have been played; `places` ascends. Its user `users[q]` then has
    the records of `played` up to `ends[q]`. In a replay `cached_places[q]` is when that profile last changed,
    or the start of the test period if that is later. Nothing is fitted before `start`.

    The rest is for judging, and positions in it refer to the whole history. `answers` are the events to
    predict, and `answered` the question of each. The user's records from `futures[q]` on that are flagged in
    `tested` were still to come at question q.
    """

    played: Profiles
    start: int
    users: np.ndarray
    places: np.ndarray
    ends: np.ndarray
    cached_places: np.ndarray | None
    answers: np.ndarray
    answered: np.ndarray
    futures: np.ndarray
    tested: np.ndarray

    def __len__(self) -> int:
        return len(self.users)


def places_of(profiles: Profiles) -> np.ndarray:
    """For each record, how many are played before it."""
    places = np.empty(len(profiles.records), np.int64)
    places[np.argsort(times_of(profiles.records), kind="stable")] = np.arange(len(places))
    return places


def make_split(history: History, plan: Plan) -> Split:
    """A target is a user's first positive event on an item."""
    targets = history.firsts(history.weights > 0)
    random = np.random.default_rng(plan.seed)
    if plan.protocol is Protocol.REPLAY:
        split = _replay(history, targets, plan, random)
    else:
        split = _hide(history, targets, _hidden(history, targets, plan, random), plan, random)
    if not len(split):
        raise StreamRecError(
            f"There is nothing to predict: of {len(history):,} usable events, {plan.protocol} holds back "
            "none that is a user's first positive event on an item. Use a longer log or looser filters."
        )
    return split


def _sample(values: np.ndarray, limit: int, random: np.random.Generator) -> np.ndarray:
    return values if len(values) <= limit else np.sort(random.choice(values, limit, replace=False))


def _replay(history: History, targets: np.ndarray, plan: Plan, random: np.random.Generator) -> Split:
    places = places_of(history.profiles)
    start = int(len(history) * (1 - plan.share))
    asked = _sample(targets[places[targets] >= start], plan.max_targets, random)
    asked = asked[np.argsort(places[asked])]
    users = history.users[asked]
    # A user with no earlier event has no cached list, and gets what is trending at the time.
    returning = asked > history.profiles.starts[users]
    return Split(
        played=history.profiles,
        start=start,
        users=users,
        places=places[asked],
        ends=asked,
        cached_places=np.where(returning, np.maximum(places[asked - 1] + 1, start), places[asked]),
        answers=asked,
        answered=np.arange(len(asked)),
        futures=asked,
        tested=places >= start,
    )


def _hidden(history: History, targets: np.ndarray, plan: Plan, random: np.random.Generator) -> np.ndarray:
    """Flags the records that are held back. Every user keeps at least one item."""
    units = targets if plan.protocol is Protocol.LEAVE_LAST_OUT else history.firsts(history.weights != 0)
    if plan.protocol is Protocol.RANDOM_HOLDOUT:
        units = units[np.lexsort((random.random(len(units)), history.users[units]))]
    owners = history.users[units]
    counts = np.bincount(owners, minlength=len(history.profiles))
    wanted = 1 if plan.protocol is Protocol.LEAVE_LAST_OUT else np.maximum(np.rint(counts * plan.share), 1)
    from_the_end = np.cumsum(counts)[owners] - np.arange(len(units))
    chosen = units[from_the_end <= np.minimum(wanted, counts - 1)[owners]]
    if plan.protocol is Protocol.RANDOM_HOLDOUT:
        return np.isin(history.pairs, history.pairs[chosen])
    cuts = history.profiles.starts[1:].copy()
    np.minimum.at(cuts, history.users[chosen], chosen)
    return np.arange(len(history)) >= cuts[history.users]


def _hide(
    history: History, targets: np.ndarray, hidden: np.ndarray, plan: Plan, random: np.random.Generator
) -> Split:
    played = history.profiles.only(~hidden)
    targets = targets[hidden[targets]]
    users = _sample(np.unique(history.users[targets]), plan.max_targets, random)
    answers = targets[np.isin(history.users[targets], users)]
    return Split(
        played=played,
        start=len(played.records),
        users=users,
        places=np.full(len(users), len(played.records)),
        ends=played.starts[users + 1],
        cached_places=None,
        answers=answers,
        answered=np.searchsorted(users, history.users[answers]),
        futures=history.profiles.starts[users],
        tested=hidden,
    )
