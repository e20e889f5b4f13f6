"""Whose cached list to rank again next, when trends move while users are away and CPU is limited.

A list loses accuracy as it ages, and that costs something only if its user comes back. For a given number of
lists a second, the mean age of the lists that returning users find is least when each list's period goes
with the square root of the time between its user's events. So users fall into tiers by that time, each four
times the one before, and each tier's lists may get twice as old.

The rank workers call these functions, and `evaluate` compiles them into its replay, so they take and give
only numbers, and do not call each other. All times are in seconds.
"""

import math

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
    """Of the outdated lists, the one with the most is ranked first. `tier` is as of its last ranking."""
    return age / (1 << tier)


def has_lapsed(unchanged: float, lifetime: float) -> bool:
    """Whether the list of a user whose profile has not changed for so long is deleted when its turn comes."""
    return unchanged > lifetime
