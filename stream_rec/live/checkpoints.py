"""Fold the deltas in Redis into its packed copy of the shared counts, and then drop them."""

import time

from stream_rec.live.follower import Follower
from stream_rec.settings import Settings
from stream_rec.store import Store
from stream_rec.store.journals import Position
from stream_rec.store.snapshots import COUNTS, Manifest, recount_of

_MIN_BYTES = 4_000_000
_MAX_AGE_SECONDS = 300
_GRACE_SECONDS = 15  # for followers to read deltas before they go; one that misses them must reload
_REPLICATION_SECONDS = 1


class Checkpoints:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._cap = settings.limits.max_delta_megabytes * 1e6 / len(store.shards)

    def pressed(self) -> bool:
        """Whether some shard's deltas are half way to stopping ingest."""
        return max(view.journal_bytes for view in self._store.views([])[:-1]) > self._cap / 2

    def maintain(self, follower: Follower | None = None) -> None:
        """Write a checkpoint if one is due, from `follower` or a new one, and trim what the last one holds.

        One is due when the deltas outweigh it, which keeps the cost for each event constant.
        """
        pressed = self.pressed()
        manifest = self._store.snapshots.manifest(COUNTS)
        ends = self._store.journals.ends(self._store.shards.keys)
        waiting = sum(
            end.total - held.total for end, held in zip(ends, self._positions(manifest), strict=True)
        )
        age = time.time() - manifest.details["at"] if manifest else _MAX_AGE_SECONDS
        heavy = waiting > max(_MIN_BYTES, manifest.size if manifest else 0)
        if manifest and (pressed or age > _GRACE_SECONDS):
            self.trim()
        if waiting > 0 and (
            self.pressed() if pressed else age >= _MAX_AGE_SECONDS or (heavy and age > _GRACE_SECONDS)
        ):
            self.write(follower)

    def write(self, follower: Follower | None = None) -> None:
        """If several processes try at once, one succeeds."""
        follows = self._store.snapshots.manifest(COUNTS)
        if follower is None:
            follower = Follower(self._settings, self._store, counts_only=True)
        follower.sync()
        engine, positions = follower.engine, list(follower.positions)
        arrays = engine.dump_counts()
        if self._store.connection.clustered:
            # A shard that fails over may lose its last deltas and take those events again. The
            # checkpoint, on another node, must not then hold them already.
            time.sleep(_REPLICATION_SECONDS)
            follower.sync()
        if follower.engine is engine and follower.recount == recount_of(follows):
            self._store.snapshots.publish(
                COUNTS,
                arrays,
                {"positions": positions, "at": time.time(), "recount": follower.recount},
                follows,
            )

    def trim(self) -> None:
        positions = self._positions(self._store.snapshots.manifest(COUNTS))
        self._store.journals.trim(list(zip(self._store.shards.keys, positions, strict=True)))

    def _positions(self, manifest: Manifest | None) -> list[Position]:
        if manifest is None:
            return [Position()] * len(self._store.shards)
        return [Position(*position) for position in manifest.details["positions"]]
