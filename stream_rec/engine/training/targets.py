"""Which events of a history become examples for the blend, and how much each counts."""

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.training.replay import Replay
from stream_rec.signals.records import BOT, FIRST, REPLACED
from stream_rec.signals.weights import SignalTable, digest, weight_of

MAX_TARGETS = 40_000
MIN_SHARE, MAX_SHARE = 0.1, 0.4  # of the history, at its end, that targets are drawn from


def choose_targets(replay: Replay, repeats: bool) -> tuple[np.ndarray, np.ndarray]:
    """Ascending places in the replay's order, and their weights.

    A target is a user's first positive event on an item, or with `repeats` any positive one. It weighs what
    the item came to be worth to them, so a click that led to a full watch counts for more than a bare one.
    """
    history = replay.history
    worth = _worth(history.records, history.starts, replay.engine.signals, repeats)
    worth[np.repeat(history.headers["bot_until"] > 0, np.diff(history.starts))] = 0
    worth = worth[replay.order]
    places = np.flatnonzero(worth > 0)
    late = int(np.clip(MAX_TARGETS, MIN_SHARE * len(places), MAX_SHARE * len(places)))
    places = places[len(places) - late :]
    if late > MAX_TARGETS:
        places = np.sort(np.random.default_rng(0).choice(places, MAX_TARGETS, replace=False))
    return places, worth[places]


@kernel
def _worth(records: np.ndarray, starts: np.ndarray, signals: SignalTable, repeats: bool) -> np.ndarray:
    worth = np.zeros(len(records), np.float32)
    for user in range(len(starts) - 1):
        own = records[starts[user] : starts[user + 1]]
        for at in range(len(own) if repeats else 0):
            if not own[at]["flags"] & (BOT | REPLACED):
                worth[starts[user] + at] = weight_of(own[at], signals.weights)
        for row in digest(own, signals):
            if row["first"] >= 0 and own[row["first"]]["flags"] & FIRST:
                worth[starts[user] + row["first"]] = row["strength"]
    return worth
