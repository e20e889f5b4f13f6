"""Which events of a history become examples for a blend, and how much each counts."""

from collections.abc import Sequence

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.training.replay import Replay
from stream_rec.schema.profiles import REPLACED
from stream_rec.settings.events import kind_of
from stream_rec.signals.bots import by_bots
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable, digest, weight_of, weights_of

MAX_TARGETS = 40_000
MIN_SHARE, MAX_SHARE = 0.1, 0.4  # of the history, at its end, that targets are drawn from


def worth_of_targets(replay: Replay, repeats: bool) -> np.ndarray:
    """For each record of the history, what it weighs as a target, or 0 if it is none.

    A target is a user's first positive event on an item, or with `repeats` any positive one. It weighs what
    the item came to be worth to them, so a click that led to a full watch counts for more than a bare one.
    """
    history = replay.history
    worth = _worth_of_firsts(history.records, history.starts, replay.engine.signals)
    if repeats:
        worth = np.where(worth != 0, worth, weights_of(history.records, replay.engine.signals.weights))
        worth[history.records["flags"] & REPLACED != 0] = 0
    worth[by_bots(history)] = 0
    return np.maximum(worth, 0)


def late_places(replay: Replay, worth: np.ndarray) -> np.ndarray:
    """The ascending places, in the replay's order, of the targets at the end of the history."""
    places = np.flatnonzero(worth[replay.order])
    late = int(np.clip(MAX_TARGETS, MIN_SHARE * len(places), MAX_SHARE * len(places)))
    return places[len(places) - late :]


def at_most(places: np.ndarray, limit: int) -> np.ndarray:
    """A random sample, in order."""
    if len(places) <= limit:
        return places
    return np.sort(np.random.default_rng(0).choice(places, limit, replace=False))


def leading_to(history: Profiles, events: Sequence[str]) -> np.ndarray:
    """Flags each record that is one of these events, or is followed by one of the same user and item.

    A list can only win the first view of a product, so that view stands for the purchase that came of it.
    """
    records = history.records
    pairs = records["item"] + history.owners.astype(np.uint64)  # keys are hashes, so sums do not collide
    reached = np.flatnonzero(np.isin(records["kind"], list(map(kind_of, events))))[::-1]
    if not len(reached):
        return np.zeros(len(records), bool)
    distinct, latest = np.unique(pairs[reached], return_index=True)
    at = np.minimum(np.searchsorted(distinct, pairs), len(distinct) - 1)
    return (distinct[at] == pairs) & (np.arange(len(records)) <= reached[latest][at])


@kernel
def _worth_of_firsts(records: np.ndarray, starts: np.ndarray, signals: SignalTable) -> np.ndarray:
    """For each record: its item's strength if it is the user's first act on it and positive, and else 0."""
    worth = np.zeros(len(records), np.float32)
    for user in range(len(starts) - 1):
        own = records[starts[user] : starts[user + 1]]
        for row in digest(own, signals):
            if row["first"] >= 0 and weight_of(own[row["first"]], signals.weights) > 0:
                worth[starts[user] + row["first"]] = row["strength"]
    return worth
