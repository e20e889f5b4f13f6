"""Which events of a history become examples for the blend, and how much each counts."""

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.training.replay import Replay
from stream_rec.schema.profiles import REPLACED
from stream_rec.signals.bots import by_bots
from stream_rec.signals.weights import SignalTable, digest, weight_of, weights_of

MAX_TARGETS = 40_000
MIN_SHARE, MAX_SHARE = 0.1, 0.4  # of the history, at its end, that targets are drawn from


def choose_targets(replay: Replay, repeats: bool) -> tuple[np.ndarray, np.ndarray]:
    """Ascending places in the replay's order, and their weights.

    A target is a user's first positive event on an item, or with `repeats` any positive one. It weighs what
    the item came to be worth to them, so a click that led to a full watch counts for more than a bare one.
    """
    history = replay.history
    worth = _worth_of_firsts(history.records, history.starts, replay.engine.signals)
    if repeats:
        worth = np.where(worth != 0, worth, weights_of(history.records, replay.engine.signals.weights))
        worth[history.records["flags"] & REPLACED != 0] = 0
    worth[by_bots(history)] = 0
    worth = worth[replay.order]
    places = np.flatnonzero(worth > 0)
    late = int(np.clip(MAX_TARGETS, MIN_SHARE * len(places), MAX_SHARE * len(places)))
    places = places[len(places) - late :]
    if late > MAX_TARGETS:
        places = np.sort(np.random.default_rng(0).choice(places, MAX_TARGETS, replace=False))
    return places, worth[places]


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
