"""Events, late and future times, merges, erasures and retractions in any mix: every way to a state agrees."""

import random
from dataclasses import replace

import pytest

from stream_rec.live.users.changes import Users
from stream_rec.roles.train.recount import recount_if_requested
from stream_rec.schema.changes import Erase, Merge, Retract
from tests.support.counts import assert_same_counts
from tests.support.inline import T0, Inline, event

IDS = ["device-1", "device-2", "device-3", "ana", "bo", "cy"]  # an id is merged only into a later one
NAMES = ["click", "click", "watch", "skip", "like", "like", "dislike", "unlike", "impression", "purchase"]
STEP = 200  # seconds


def story(rng, steps):
    """In order of arrival: (time, event or change). No two events count at the same time."""
    told, items = [], range(rng.choice([4, 40]))
    for step in range(1, steps + 1):
        at, user, item = step * STEP, rng.choice(IDS), f"i{rng.choice(items)}"
        roll = rng.random()
        if roll < 0.9:
            offset = rng.choice([0, 0, 0, -STEP * rng.randrange(30), rng.randrange(1, 7200)])
            stated = at + offset - step / 1000 * (offset < 0)
            happening = event(user, item, rng.choice(NAMES), stated, watch_ratio=rng.random())
        elif roll < 0.95:
            anonymous, user = (IDS[n] for n in sorted(rng.sample(range(len(IDS)), 2)))
            happening = Merge(user, T0 + at, anonymous)
        elif roll < 0.965:
            happening = Erase(user, T0 + at)
        else:
            since = T0 + at - STEP * rng.randrange(1, 20)
            options = {
                "user": user,
                "item": item,
                "event": rng.choice(NAMES),
                "since": since,
                "until": since + 999,
            }
            given = {name: options[name] for name in rng.sample(sorted(options), rng.randint(1, 3))}
            happening = Retract(**{"user": None, "at": T0 + at} | given)
        told.append((T0 + at, happening))
    return told


def is_retracted(arrival, one, changes):
    """A plain reading of the rules."""
    time, holder = min(one["timestamp"], arrival), one["user_id"]
    held_until = {}  # by each id that the event passes through
    while holder:
        logins = (c for c in changes if isinstance(c, Merge) and c.anonymous == holder and c.at >= time)
        login = next(logins, None)
        held_until[holder], holder = login.at if login else float("inf"), login and login.user
    return any(
        (change.since or 0) <= time <= min(change.at, change.until or change.at)
        and change.item in (None, one["item_id"])
        and change.event in (None, one["event"])
        and (change.user is None or change.at <= held_until.get(change.user, 0))
        for change in changes
        if isinstance(change, Retract)
    )


def send(system, arrivals):
    chunk = system.chunk([one for _, one in arrivals])
    system.ingestor.apply([replace(chunk, times=[at for at, _ in arrivals])])


def play(system, told):
    """Returns the records of the users topic."""
    users, records, waiting = Users(system.settings, system.store), [], []
    for at, happening in told:
        if isinstance(happening, dict):
            waiting.append((at, happening))
        else:
            send(system, waiting)
            waiting = []
            records.append(users.apply(happening).change.record()[1])
    send(system, waiting)
    return records


def events_of(system):
    return {user: records for user, records in system.profiles().items() if records}


@pytest.mark.parametrize("seed", range(12))
def test_live_state_a_rebuild_and_a_run_without_the_retracted_events_agree(make_settings, seed):
    rng = random.Random(seed)
    told = story(rng, rng.choice([60, 400]))
    arrivals = [(at, one) for at, one in told if isinstance(one, dict)]
    changes = [one for _, one in told if not isinstance(one, dict)]
    live, rebuilt, clean = (Inline(make_settings(redis_options={"shards": 4})) for _ in range(3))
    records = play(live, told)

    # Kafka keeps the order within a topic, but either may be read first, and the changes twice.
    events, facts = list(arrivals), records * rng.choice([1, 2])
    events_first = rng.choice([0.02, 0.5, 0.98])
    while events or facts:
        if events and (not facts or rng.random() < events_first):
            size = rng.choice([1, 30])
            send(rebuilt, events[:size])
            del events[:size]
        else:
            rebuilt.send([facts.pop(0)], rebuilt.settings.topics.users)

    play(
        clean,
        [
            (at, one)
            for at, one in told
            if not isinstance(one, Retract) and not (isinstance(one, dict) and is_retracted(at, one, changes))
        ],
    )
    assert not rebuilt.letters
    assert sum(live.totals()) == sum(rebuilt.totals()) == len(arrivals)
    assert events_of(live) == events_of(rebuilt) == events_of(clean)
    assert_same_counts(live, clean, told[-1][0])
    assert_same_counts(rebuilt, clean, told[-1][0])

    send(live, arrivals)
    live.store.recounts.request()
    assert recount_if_requested(live.settings, live.store)
    assert events_of(live) == events_of(clean)
    assert_same_counts(live, clean, told[-1][0])
