"""Small made-up logs."""

import numpy as np

from stream_rec.evaluation.history import History
from stream_rec.schema.events import EventParser
from stream_rec.settings import Settings

SETTINGS = Settings(training={"factors": 8})


def history_of(rows):
    """Each row is (user, item, event), a minute after the one before."""
    events = [
        {"user_id": user, "item_id": item, "event": event, "timestamp": 1e9 + 60 * step}
        for step, (user, item, event) in enumerate(rows)
    ]
    batch, rejections = EventParser(SETTINGS).parse_objects(events)
    assert not rejections
    return History.of(batch, SETTINGS)


def written(text):
    """`a1 b2-` is: a clicks item 1, then b skips item 2."""
    return history_of((word[0], word[1], "skip" if word[2:] else "click") for word in text.split())


def random_rows(events, users, items, seed=0):
    drawn = np.random.default_rng(seed).integers([users, items], size=(events, 2))
    return [(user, item, "click") for user, item in drawn.tolist()]


def walking_rows(events, users, items):
    """Each user steps through the items in order from a random start, so the next one can be known."""
    random = np.random.default_rng(0)
    at, rows = random.integers(items, size=users).tolist(), []
    for user in random.integers(users, size=events).tolist():
        at[user] = (at[user] + 1) % items
        rows.append((user, at[user], "click"))
    return rows
