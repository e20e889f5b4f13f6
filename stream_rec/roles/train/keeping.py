"""Which earlier models to keep: many from the last hour, and ever fewer from the days before."""

from collections.abc import Sequence
from typing import NamedTuple

from stream_rec.settings import Settings
from stream_rec.store import Store
from stream_rec.store.models import Version

_USEFUL_SECONDS = 7 * 86400  # the age at which the oldest version makes room
_MEMORY_SHARE = 0.1  # of Redis's limit


class Kept(NamedTuple):
    number: int
    fitted_at: float
    size: int
    undone: bool = False


def versions_to_drop(settings: Settings, store: Store, versions: Sequence[Version], now: float) -> list[int]:
    """Those that must go when a new model replaces the live one among `versions`."""
    limits = [limit * _MEMORY_SHARE for _, limit in store.memory() if limit]
    room = min([settings.training.kept_megabytes * 1e6, *limits])
    ordered = sorted(versions, key=lambda version: (version.live, version.number))
    kept = [Kept(v.number, v.details["fitted_at"], v.manifest.size, v.undone) for v in ordered]
    staying = thinned(kept, settings.training.kept_versions, room, now)
    return [version.number for version in kept if version not in staying]


def thinned(versions: Sequence[Kept], count: int, room: float, now: float) -> list[Kept]:
    """At most `count` of `versions` (oldest first), in at most `room` bytes. The last is the last to go."""
    kept = [version for version in versions if version.size <= room]
    while len(kept) > count or sum(version.size for version in kept) > room:
        del kept[_least_missed(kept, now)]
    return kept


def _least_missed(kept: list[Kept], now: float) -> int:
    for at, version in enumerate(kept):
        if version.undone:
            return at
    if len(kept) < 3 or now - kept[0].fitted_at > _USEFUL_SECONDS:
        return 0

    def gap_left(at: int) -> float:
        """In proportion to its age, so that the ages that remain grow by a steady factor."""
        before, after = kept[at - 1].fitted_at, kept[at + 1].fitted_at
        return (after - before) / max(now - after, 1e-3)

    return min(range(1, len(kept) - 1), key=gap_left)
