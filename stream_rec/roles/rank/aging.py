"""Which cached lists to rank again in spare time, because trends move while their users are away."""

import time
from collections import OrderedDict
from collections.abc import Mapping
from typing import NamedTuple

# Users seen within so many seconds, and how many times `lists.max_age_seconds` their lists may get.
_TIERS = ((3600, 1), (7 * 86400, 10))
_TIER_USERS = 100_000


class State(NamedTuple):
    """Of the follower that ranks."""

    revision: int
    clock: float
    model: int


class AgingLists:
    """The lists that this worker has ranked. It is not stored: after a restart, users return as they act."""

    def __init__(self, max_age_seconds: float) -> None:
        self.max_age = max_age_seconds
        # By user, the oldest list first: when they were last active, when it was ranked, and from what.
        self._tiers: list[OrderedDict[str, tuple[float, float, State]]] = [OrderedDict() for _ in _TIERS]

    def note(self, active_at: Mapping[str, float], state: State) -> None:
        """These users, last active at these monotonic times, have just been ranked."""
        now = time.monotonic()
        for user, at in active_at.items():
            placed = False
            for tier, (seconds, _) in zip(self._tiers, _TIERS, strict=True):
                tier.pop(user, None)
                if not placed and now - at < seconds:
                    tier[user], placed = (at, now, state), True
                    if len(tier) > _TIER_USERS:
                        tier.popitem(last=False)

    def due(self, limit: int, state: State) -> dict[str, float]:
        """Users whose list is old and could now differ, with when they were last active."""
        now, users = time.monotonic(), dict[str, float]()
        for tier, (_, patience) in zip(self._tiers, _TIERS, strict=True):
            for user, (active_at, ranked_at, was) in tier.items():
                age = max(now - ranked_at, state.clock - was.clock)
                old = age > patience * self.max_age or (patience == 1 and state.model != was.model)
                if len(users) == limit or not old or state.revision == was.revision:
                    break
                users[user] = active_at
        return users
