"""A stored profile's tier in the refresh."""

from stream_rec.engine.ranking.refresh import RECENT_EVENTS, tier_of
from stream_rec.schema.profiles import latest_seconds, revision_of


def tier_of_profile(clock: float, profile: bytes) -> int:
    """As of the stream's `clock`. Where a user has only stated interests, that counts as one event."""
    seconds = latest_seconds(profile, RECENT_EVENTS) or [revision_of(profile) // 10**6]
    return tier_of(len(seconds), clock - seconds[0])
