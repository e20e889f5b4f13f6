"""Whose cached list to rank again next, when trends move while users are away and CPU is limited.

A list loses accuracy as it ages, and that costs something only if its user comes back. For a given number of
lists a second, the mean age of the lists that returning users find is least when each list's period goes
with the square root of the time between its user's events. So users fall into tiers by that time, each four
times the one before, and each tier's lists may get twice as old.

The shards are taken in turn. One step ranks the outdated lists of the shard's most urgent tier, oldest
first, then those of the next, until its time is up.

The rank workers call these functions, and `evaluate` compiles them into its replay, so they take and give
only numbers, and do not call each other. All times are in seconds.
"""

import math

STEP_SECONDS = 0.004  # of CPU: about the longest that a user who has just acted waits for the refresh
TIERS = 8
RECENT_EVENTS = 8
# Added to the span of a user's recent events, since one busy visit says little about when the next will be.
_PAUSE = 4 * 3600.0


def tier_of(events: int, span: float) -> int:
    """The tier, from 0, of a user whose latest 1 to RECENT_EVENTS `events` began `span` before the clock."""
    spacing = (max(span, 0.0) + _PAUSE) / events
    return min(int(math.log2(spacing / (_PAUSE / RECENT_EVENTS)) / 2), TIERS - 1)


def outdated_before(now: float, moved_at: float, max_age: float) -> float:
    """Only a list that was ranked before this time is worth ranking again.

    It is older than `max_age`, and than the last change to what lists are ranked from, at `moved_at`.
    """
    return min(now - max_age, moved_at)


def urgency(tier: int, age: float) -> float:
    """Of a tier whose oldest list has this age. A user stays in a tier until their list is next ranked."""
    return age / (1 << tier)


def nap(max_age: float) -> float:
    """The pause after a round of the shards in which no step ran out of time."""
    return min(max(max_age / 20, 0.1), 3.0)


def has_lapsed(unchanged: float, lifetime: float) -> bool:
    """Whether the list of a user whose profile has not changed for so long is deleted when its turn comes."""
    return unchanged > lifetime
