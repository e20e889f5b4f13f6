"""What a plain Redis lookup would find: a replay of the rank workers' refresh that ranks nothing.

It follows only whose turn it is, at a stated cost for each list, so the same log gives the same answer on
any machine.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.ranking import refresh
from stream_rec.evaluation.player import Asking
from stream_rec.evaluation.splits import Split
from stream_rec.settings import Settings
from stream_rec.signals.records import times_of

LIST_SECONDS = 150e-6  # the CPU time that ranking and caching one list is taken to cost
NO_LIST = -1

_OTHERS = 10_000  # of the users who are never asked, so many stand for all
_TICK = 1e-6  # between events of the same time
_TIERS, _STEP_SECONDS = refresh.TIERS, refresh.STEP_SECONDS
_tier_of, _outdated_before = kernel(refresh.tier_of), kernel(refresh.outdated_before)
_urgency, _has_lapsed = kernel(refresh.urgency), kernel(refresh.has_lapsed)


class _Terms(NamedTuple):
    """The settings of the refresh, with times in seconds."""

    cores: float
    shards: int
    max_age: float
    nap: float
    lifetime: float


class _Events(NamedTuple):
    """By place."""

    users: np.ndarray  # -1 for a user who is left out
    times: np.ndarray  # by the stream's clock
    arrivals: np.ndarray  # by the wall clock, strictly ascending
    recent: np.ndarray  # how many of the user's events up to this one count as recent
    recent_since: np.ndarray  # the time of the first of those


class _Cache(NamedTuple):
    """By user. Each tier of each shard is a ring of users, the oldest list first, closed by its `_end`."""

    after: np.ndarray
    before: np.ndarray
    places: np.ndarray  # how many events had been played when the list was ranked, or NO_LIST
    ranked_at: np.ndarray
    last_events: np.ndarray  # the place of the user's latest event
    costs: np.ndarray  # the CPU time of the lists of all whom the user stands for


def as_cached(asking: Asking, split: Split, places: np.ndarray) -> Asking:
    """The same questions, put at their `cached_places`. A user with no list gets a new visitor's."""
    listed = places != NO_LIST
    ends = np.where(listed, asking.ends, split.played.starts[asking.users])
    return replace(asking, ends=ends, places=np.where(listed, places, asking.places))


def cached_places(
    split: Split, settings: Settings, arrivals: np.ndarray | None = None, crowd: float = 1
) -> np.ndarray:
    """For each question of a replay, how many events had been played when its user's list was last ranked.

    NO_LIST where the user has none. All lists are new at `split.start`, and a user's own event renews theirs
    at once. `arrivals` gives the wall time of each event by place, where that is not its own time. The
    deployment has `crowd` times as many users as the log.
    """
    played, times, lists = split.played, times_of(split.played.records), settings.lists
    order = np.argsort(times, kind="stable")
    owners = played.owners[order]
    recent = np.minimum(order - played.starts[owners] + 1, refresh.RECENT_EVENTS)
    arrivals = times[order] if arrivals is None else arrivals
    arrivals = arrivals - arrivals[0] + _TICK * np.arange(len(order))
    shares = _shares(len(played), split.users)
    numbers = np.where(shares > 0, np.cumsum(shares > 0) - 1, -1)
    events = _Events(numbers[owners], times[order], arrivals, recent, times[order - recent + 1])

    shards, max_age = settings.redis_options.shards, float(lists.max_age_seconds)
    terms = _Terms(
        float(lists.refresh_cores), shards, max_age, refresh.nap(max_age), lists.ttl_days * 86400.0
    )
    each = 1 + sum(feed.cached and not feed.seeded for feed in settings.feeds.values())
    costs = shares[shares > 0] * crowd * each * LIST_SECONDS
    users, rings = len(costs), np.arange(len(costs) + shards * _TIERS)
    cache = _Cache(rings, rings.copy(), np.full(users, NO_LIST), np.zeros(users), np.full(users, -1), costs)
    return _replay(events, cache, terms, split.start)[split.places]


def _shares(users: int, asked: np.ndarray) -> np.ndarray:
    """For how many users each one stands, which keeps the replay's cost from growing with their number."""
    shares = np.zeros(users)
    shares[asked] = 1
    others = np.flatnonzero(shares == 0)
    if len(others):
        chosen = others[:: -(-len(others) // _OTHERS)]
        shares[chosen] = len(others) / len(chosen)
    return shares


@kernel
def _replay(events: _Events, cache: _Cache, terms: _Terms, start: int) -> np.ndarray:
    """By place from `start` on, the entry of `cache.places` that the event's user has just before it."""
    found, moved_at = np.full(len(events.users), NO_LIST), events.arrivals[max(start - 1, 0)]
    for place in range(start):
        if events.users[place] >= 0:
            cache.last_events[events.users[place]] = place
    for user in np.flatnonzero(cache.last_events >= 0):
        _rank(events, cache, terms, user, start, moved_at)

    now, shard, finished = moved_at if terms.cores else np.inf, 0, 0
    for place in range(start, len(events.users)):
        arrival = events.arrivals[place]
        while now < arrival:
            spent = _step(events, cache, terms, shard, place, now, moved_at)
            now, shard = now + spent / terms.cores, (shard + 1) % terms.shards
            finished = finished + 1 if spent < _STEP_SECONDS else 0
            if finished == terms.shards:
                now, finished = now + terms.nap, 0
                if _oldest(cache) >= moved_at:  # every round would be empty until the next event
                    now = max(now, arrival)
        moved_at, user = arrival, events.users[place]
        if user >= 0:
            # With no refresh to delete it, a list lapses when Redis lets it expire.
            if not _has_lapsed(arrival - cache.ranked_at[user], terms.lifetime):
                found[place] = cache.places[user]
            cache.last_events[user] = place
            _rank(events, cache, terms, user, place + 1, arrival)
    return found


@kernel(inline="always")
def _step(
    events: _Events, cache: _Cache, terms: _Terms, shard: int, place: int, now: float, moved_at: float
) -> float:
    """Rank some of a shard's outdated lists, after `place` events. Returns the CPU time that this takes."""
    users, before, spent = len(cache.places), _outdated_before(now, moved_at, terms.max_age), 0.0
    while spent < _STEP_SECONDS:
        end, most = -1, -1.0
        for tier in range(_TIERS):
            user = cache.after[_end(cache, shard, tier)]
            if user < users and cache.ranked_at[user] < before:
                urgency = _urgency(tier, now - cache.ranked_at[user])
                if urgency > most:
                    end, most = _end(cache, shard, tier), urgency
        if end < 0:
            break
        while (
            spent < _STEP_SECONDS and cache.after[end] < users and cache.ranked_at[cache.after[end]] < before
        ):
            spent += cache.costs[cache.after[end]]
            _rank(events, cache, terms, cache.after[end], place, now)
    return spent


@kernel(inline="always")
def _end(cache: _Cache, shard: int, tier: int) -> int:
    """The entry of `after` and `before` that closes a ring. Those entries follow the users'."""
    return len(cache.places) + shard * _TIERS + tier


@kernel(inline="always")
def _oldest(cache: _Cache) -> float:
    """When the oldest list was ranked, or infinity if there is none."""
    users, oldest = len(cache.places), np.inf
    for user in cache.after[users:]:
        if user < users:
            oldest = min(oldest, cache.ranked_at[user])
    return oldest


@kernel(inline="always")
def _rank(events: _Events, cache: _Cache, terms: _Terms, user: int, place: int, now: float) -> None:
    """Note a list as ranked after `place` events, and put it last in its tier. One that has lapsed goes."""
    after, before, last = cache.after, cache.before, cache.last_events[user]
    after[before[user]], before[after[user]] = after[user], before[user]
    if _has_lapsed(now - events.arrivals[last], terms.lifetime):
        after[user] = before[user] = user
        cache.places[user] = NO_LIST
        return
    tier = _tier_of(events.recent[last], events.times[place - 1] - events.recent_since[last])
    end = _end(cache, user % terms.shards, tier)
    after[user], before[user] = end, before[end]
    after[before[end]] = user
    before[end] = user
    cache.places[user], cache.ranked_at[user] = place, now
