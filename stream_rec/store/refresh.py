"""What the rank workers share in order to refresh lists: which are oldest, and how much CPU is left."""

from typing import NamedTuple

from stream_rec.store.connection import Connection, script
from stream_rec.store.keys import Keys, ShardKeys

# A score in `ShardKeys.ranked` is the user's tier times this, plus the ms at which their list was ranked.
_TIER_SPAN = 1 << 44
_SAVED_SECONDS = 1  # so that workers which were busy for a moment lose none of the budget
_DEBT_SECONDS = 3600


def score_of(tier: int, ranked_at: float) -> int:
    return tier * _TIER_SPAN + int(ranked_at * 1000)


class Oldest(NamedTuple):
    """Of one shard, in epoch seconds by the clock of its Redis node."""

    now: float
    ranked_at: dict[int, float]  # of the oldest list in each tier that has any


class Refresh:
    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._connection, self._keys = connection, keys

    def oldest(self, shard: ShardKeys) -> Oldest:
        now, *scores = self._connection.call(*script("oldest", (shard.ranked,), _TIER_SPAN))
        return Oldest(now / 1000, {score // _TIER_SPAN: score % _TIER_SPAN / 1000 for score in scores})

    def spend(self, cpu_seconds: float, cores: float) -> float:
        """Charge the budget of `cores`. Returns the seconds for which the caller must then spend nothing."""
        arguments = (cpu_seconds, cores, _SAVED_SECONDS, _DEBT_SECONDS)
        return self._connection.call(*script("spend", (self._keys.refresh_debt,), *arguments)) / 1e6
