"""The protocols: which events a model may see, when it is asked, and what the right answers are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_rec.engine.training.targets import leading_to
from stream_rec.errors import StreamRecError
from stream_rec.evaluation.history import History
from stream_rec.evaluation.plan import Plan, Protocol
from stream_rec.ids import item_key
from stream_rec.schema.items import Item
from stream_rec.signals.records import Profiles, times_of

NEW_SHARE = 0.1  # of the catalogue's items, which `new-items` leaves without events


@dataclass(frozen=True)
class Split:
    """`played` is played in time order, and each question asks for one user's list along the way.

    Question q is put when `places[q]` events have been played; `places` ascends. Its user `users[q]` then has
    the records of `played` up to `ends[q]`. Nothing is fitted before `start`.

    The rest is for judging, and positions in it refer to the whole history. `answers` are the events to
    predict, and `answered` the question of each. The user's records from `futures[q]` on that are flagged in
    `tested` were still to come at question q.
    """

    played: Profiles
    start: int
    users: np.ndarray
    places: np.ndarray
    ends: np.ndarray
    answers: np.ndarray
    answered: np.ndarray
    futures: np.ndarray
    tested: np.ndarray
    replayed: bool = False  # whether `played` is the whole history, each answer after its question
    among: Sequence[str] = ()  # the ids of the only items that may be listed, if not all may

    def __len__(self) -> int:
        return len(self.users)


def places_of(profiles: Profiles) -> np.ndarray:
    """For each record, how many are played before it."""
    places = np.empty(len(profiles.records), np.int64)
    places[np.argsort(times_of(profiles.records), kind="stable")] = np.arange(len(places))
    return places


def make_split(
    history: History, plan: Plan, catalogue: Sequence[Item] = (), goal_events: Sequence[str] = ()
) -> Split:
    """A target is a user's first positive event on an item, which must lead to one of any `goal_events`."""
    targets = history.firsts(history.weights > 0)
    if goal_events:
        targets = targets[leading_to(history.profiles, goal_events)[targets]]
    random = np.random.default_rng(plan.seed)
    if plan.protocol is Protocol.REPLAY:
        split = replayed(history, targets, np.arange(len(targets)), targets, plan)
    elif plan.protocol is Protocol.NEXT_VISIT:
        split = _next_visit(history, targets, plan)
    elif plan.protocol is Protocol.NEW_ITEMS:
        split = _new_items(history, targets, catalogue, plan, random)
    else:
        split = _hide(history, targets, _hidden(history, targets, plan, random), plan, random)
    if not len(split):
        ending = f" and leads to {' or '.join(goal_events)}" if goal_events else ""
        raise StreamRecError(
            f"There is nothing to predict: of {len(history):,} usable events, {plan.protocol} holds back "
            f"none that is a user's first positive event on an item{ending}. "
            "Use a longer log or looser filters."
        )
    return split


def sample(values: np.ndarray, limit: int, random: np.random.Generator) -> np.ndarray:
    return values if len(values) <= limit else np.sort(random.choice(values, limit, replace=False))


def replayed(
    history: History, answers: np.ndarray, groups: np.ndarray, moments: np.ndarray, plan: Plan
) -> Split:
    """A replay with one question for each group of `answers`, which are positions of records.

    `groups` numbers the group of each answer. Group g is asked for just before the record `moments[g]`.
    """
    places, start = places_of(history.profiles), int(len(history) * (1 - plan.share))
    asked = np.unique(groups)
    asked = sample(asked[places[moments[asked]] >= start], plan.max_targets, np.random.default_rng(plan.seed))
    asked = asked[np.argsort(places[moments[asked]], kind="stable")]
    questions = np.full(len(moments), -1)
    questions[asked] = np.arange(len(asked))
    chosen = np.flatnonzero(questions[groups] >= 0)
    chosen, ends = chosen[np.argsort(questions[groups[chosen]], kind="stable")], moments[asked]
    return Split(
        played=history.profiles,
        start=start,
        users=history.users[ends],
        places=places[ends],
        ends=ends,
        answers=answers[chosen],
        answered=questions[groups[chosen]],
        futures=ends,
        tested=places >= start,
        replayed=True,
    )


def _next_visit(history: History, targets: np.ndarray, plan: Plan) -> Split:
    """Each returning user's list as their visit begins, with all of the visit's targets as its answers."""
    targets = targets[history.arrivals[targets] > history.profiles.starts[history.users[targets]]]
    return replayed(history, targets, history.arrivals[targets], history.arrivals, plan)


def _new_items(
    history: History, targets: np.ndarray, catalogue: Sequence[Item], plan: Plan, random: np.random.Generator
) -> Split:
    """A replay in which some items' events are never played, and are asked for among those items alone."""
    listed = np.intersect1d(history.keys, np.array([item_key(item.item_id) for item in catalogue], np.uint64))
    new = sample(listed, round(NEW_SHARE * len(listed)), random)
    hidden, places = np.isin(history.profiles.records["item"], new), places_of(history.profiles)
    played, start = history.profiles.only(~hidden), int(len(history) * (1 - plan.share))
    kept, kept_places = np.flatnonzero(~hidden), np.sort(places[~hidden])
    asked = targets[hidden[targets] & (places[targets] >= start)]
    # Nothing can suit a user of whom nothing is known.
    asked = asked[np.searchsorted(kept, asked) > played.starts[history.users[asked]]]
    asked = sample(asked, plan.max_targets, random)
    asked = asked[np.argsort(places[asked])]
    return Split(
        played=played,
        start=int(np.searchsorted(kept_places, start)),
        users=history.users[asked],
        places=np.searchsorted(kept_places, places[asked]),
        ends=np.searchsorted(kept, asked),
        answers=asked,
        answered=np.arange(len(asked)),
        futures=asked,
        tested=hidden,
        among=[history.names[key] for key in new.tolist()],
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
    users = sample(np.unique(history.users[targets]), plan.max_targets, random)
    answers = targets[np.isin(history.users[targets], users)]
    return Split(
        played=played,
        start=len(played.records),
        users=users,
        places=np.full(len(users), len(played.records)),
        ends=played.starts[users + 1],
        answers=answers,
        answered=np.searchsorted(users, history.users[answers]),
        futures=history.profiles.starts[users],
        tested=hidden,
    )
