"""The protocols that ask about whole visits: the rest of an order, and what is taken again."""

from dataclasses import replace

import numpy as np

from stream_rec.engine.feeds.orders.takings import VISIT_GAP, Takings
from stream_rec.evaluation.history import History
from stream_rec.evaluation.plan import MAX_CART, Plan
from stream_rec.evaluation.splits import Split, places_of, sample
from stream_rec.signals.records import VALUE_STEPS, WATCH
from stream_rec.signals.weights import COMPLETE_SHARE


def rest_of_order(history: History, takings: Takings, plan: Plan) -> tuple[Split, list[np.ndarray]]:
    """Some items of a visit, drawn at random, are given, and the others are the answers.

    Also returns the keys that each question is given. Nothing else is known of its user.
    """
    random, sizes = np.random.default_rng(plan.seed), np.diff(takings.visit_starts)
    split = _ask(history, takings, sizes[takings.visits] > (plan.cart or 1), plan)
    given, carts = np.zeros(len(split.answers), bool), []
    for order in np.split(np.arange(len(given)), np.flatnonzero(np.diff(split.answered)) + 1)[: len(split)]:
        cart = random.permutation(order)[: plan.cart or random.integers(1, min(len(order), MAX_CART + 1))]
        given[cart] = True
        carts.append(history.profiles.records["item"][split.answers[cart]])
    ends = history.profiles.starts[split.users]
    return replace(split, answers=split.answers[~given], answered=split.answered[~given], ends=ends), carts


def next_repeat(history: History, takings: Takings, plan: Plan) -> Split:
    """The answers are the items of a visit that its user had taken before."""
    firsts = np.unique(history.pairs[takings.positions], return_index=True, return_inverse=True)
    earliest = takings.positions[firsts[1]][firsts[2]]
    return _ask(history, takings, earliest < _arrivals(history)[takings.positions], plan)


def next_resumed(history: History, viewings: Takings, plan: Plan) -> Split:
    """The answers are the items of a visit that its user had last left unfinished."""
    records, watches = history.profiles.records, np.flatnonzero(history.profiles.records["kind"] == WATCH)
    watches = watches[np.argsort(history.pairs[watches], kind="stable")]
    earlier, later = watches[:-1], watches[1:]
    resumed = (history.pairs[earlier] == history.pairs[later]) & (earlier < _arrivals(history)[later])
    resumed &= records["value"][earlier] < COMPLETE_SHARE * VALUE_STEPS - 0.5
    return _ask(history, viewings, np.isin(viewings.positions, later[resumed]), plan)


def _arrivals(history: History) -> np.ndarray:
    """For each record, the position of the first since its user's last pause, whatever kind it is."""
    seconds = history.profiles.records["second"].astype(np.int64)
    first = (np.diff(seconds, prepend=0) > VISIT_GAP) | (np.diff(history.users, prepend=-1) != 0)
    return np.maximum.accumulate(np.where(first, np.arange(len(first)), 0))


def _ask(history: History, takings: Takings, answers: np.ndarray, plan: Plan) -> Split:
    """A replay with one question for each visit that has any of the flagged `answers`.

    It is put as the user arrives, so the views and carts that lead up to an order cannot give it away.
    """
    places, start = places_of(history.profiles), int(len(history) * (1 - plan.share))
    arrivals = _arrivals(history)[takings.positions[takings.visit_starts[:-1]]]
    asked = np.unique(takings.visits[answers])
    asked = sample(
        asked[places[arrivals[asked]] >= start], plan.max_targets, np.random.default_rng(plan.seed)
    )
    asked = asked[np.argsort(places[arrivals[asked]], kind="stable")]
    questions = np.full(len(arrivals), -1)
    questions[asked] = np.arange(len(asked))
    chosen = np.flatnonzero(answers & (questions[takings.visits] >= 0))
    chosen, ends = chosen[np.argsort(questions[takings.visits[chosen]], kind="stable")], arrivals[asked]
    return Split(
        played=history.profiles,
        start=start,
        users=history.users[ends],
        places=places[ends],
        ends=ends,
        replayed=True,
        answers=takings.positions[chosen],
        answered=questions[takings.visits[chosen]],
        futures=ends,
        tested=places >= start,
    )
