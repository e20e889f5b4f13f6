"""The protocols that ask about whole visits: the rest of an order, and what is taken again."""

from dataclasses import replace

import numpy as np

from stream_rec.engine.feeds.orders.takings import Takings
from stream_rec.evaluation.history import History
from stream_rec.evaluation.plan import MAX_CART, Plan
from stream_rec.evaluation.splits import Split, replayed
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
    return _ask(history, takings, earliest < history.arrivals[takings.positions], plan)


def next_resumed(history: History, viewings: Takings, plan: Plan) -> Split:
    """The answers are the items of a visit that its user had last left unfinished."""
    records, watches = history.profiles.records, np.flatnonzero(history.profiles.records["kind"] == WATCH)
    watches = watches[np.argsort(history.pairs[watches], kind="stable")]
    earlier, later = watches[:-1], watches[1:]
    resumed = (history.pairs[earlier] == history.pairs[later]) & (earlier < history.arrivals[later])
    resumed &= records["value"][earlier] < COMPLETE_SHARE * VALUE_STEPS - 0.5
    return _ask(history, viewings, np.isin(viewings.positions, later[resumed]), plan)


def _ask(history: History, takings: Takings, answers: np.ndarray, plan: Plan) -> Split:
    """A replay with one question for each visit that has any of the flagged `answers`.

    It is put as the user arrives, so the views and carts that lead up to an order cannot give it away.
    """
    arrivals = history.arrivals[takings.positions[takings.visit_starts[:-1]]]
    return replayed(history, takings.positions[answers], takings.visits[answers], arrivals, plan)
