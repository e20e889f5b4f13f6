"""The live model, the versions kept before it, and the operator's controls over the trainer.

A version is a snapshot that changes its key as it goes in and out of use, so none is ever copied.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from stream_rec.errors import StreamRecError
from stream_rec.store.connection import Connection, script
from stream_rec.store.coordination import Lease
from stream_rec.store.keys import Keys
from stream_rec.store.snapshots import MODEL, Manifest, Snapshots, Staged

_REFUSALS = {
    b"lease": "Another trainer took over during this fit",
    b"frozen": "The model was frozen during this fit",
    b"replaced": "Another model went live during this fit",
    b"incomplete": "Redis lost part of this fit",
}


class NotPublished(StreamRecError):
    """A fit was dropped, and the live model stays."""


@dataclass(frozen=True)
class Version:
    manifest: Manifest
    live: bool
    undone: bool  # a rollback went back past it

    @property
    def number(self) -> int:
        return self.manifest.details["version"]

    @property
    def details(self) -> dict[str, Any]:
        return self.manifest.details


class Controls(NamedTuple):
    frozen: bool
    reset: str  # names the open request for a fit from nothing; empty if there is none


class Models:
    def __init__(self, connection: Connection, keys: Keys, snapshots: Snapshots) -> None:
        self._connection, self._keys, self._snapshots = connection, keys, snapshots
        self._live = keys.snapshot(MODEL)

    def versions(self) -> list[Version]:
        """The live version and the kept ones, the newest first."""
        while live := self._snapshots.manifest(MODEL):
            states = self._connection.call("HGETALL", self._keys.model_versions)
            kept = self._snapshots.manifests([self._keys.kept_model(int(number)) for number in states])
            if self._snapshots.manifest(MODEL) == live:
                found = [
                    Version(manifest, False, state == b"undone")
                    for manifest, state in zip(kept, states.values(), strict=True)
                    if manifest
                ]
                return sorted([Version(live, True, False), *found], key=lambda version: -version.number)
        return []

    def live_version(self) -> int:
        """0 before the first fit."""
        live = self._snapshots.manifest(MODEL)
        return live.details["version"] if live else 0

    def controls(self) -> Controls:
        frozen, reset = self._connection.call("HMGET", self._keys.model_controls, "frozen", "reset")
        return Controls(frozen is not None, (reset or b"").decode())

    def freeze(self) -> None:
        """From when this returns, no fit is published, not even one that has begun."""
        self._connection.call("HSET", self._keys.model_controls, "frozen", 1)

    def thaw(self) -> None:
        self._connection.call("HDEL", self._keys.model_controls, "frozen")

    def request_reset(self) -> None:
        """Have the trainer fit from nothing: with no warm start, and with the live blend ignored.

        The request stays until a fit that began after it is published, so it waits out a freeze.
        """
        self._connection.call("HSET", self._keys.model_controls, "reset", secrets.token_hex(8))

    def publish(
        self,
        staged: Staged,
        follows: Manifest | None,
        lease: Lease,
        drop: Sequence[int] = (),
        answers: str = "",
        despite_freeze: bool = False,
    ) -> None:
        """Make `staged` the live model, keep `follows`, and drop these versions, all at once.

        `answers` is the `Controls.reset` that this fit fulfils. Raises NotPublished unless `lease` is still
        held, `follows` is still live, and the model is not frozen.
        """
        k, replaced = self._keys, follows.details["version"] if follows else 0
        keys = [self._live, staged.key, k.lease(MODEL), k.model_controls, k.model_versions]
        keys += map(k.kept_model, (replaced, *drop))
        arguments = [follows.token if follows else "", replaced, staged.fields, lease.token]
        arguments += [int(despite_freeze), answers, *drop]
        outcome = self._connection.call(*script("publish_model", keys, *arguments))
        if outcome != b"ok":
            raise NotPublished(f"{_REFUSALS[outcome]}, so it was dropped.")

    def restore(self, number: int, live: Version) -> bool:
        """Make a kept version live, and freeze. False if it is gone, or if `live` is no longer live."""
        k = self._keys
        keys = (
            self._live,
            k.kept_model(number),
            k.model_controls,
            k.model_versions,
            k.kept_model(live.number),
        )
        return bool(
            self._connection.call(*script("restore_model", keys, live.manifest.token, live.number, number))
        )
