"""Named arrays that are replaced as a whole: the model, and the checkpoint of the shared counts."""

import io
import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stream_rec.store.connection import Connection, script
from stream_rec.store.keys import Keys

COUNTS, MODEL = "counts", "model"

_CHUNK_BYTES = 1 << 20  # small enough not to hold up other clients
_STAGING_SECONDS = 120


@dataclass(frozen=True)
class Manifest:
    token: str
    chunks: int
    size: int  # compressed bytes
    details: dict[str, Any]


def recount_of(checkpoint: Manifest | None) -> int:
    """The number of the recount that a checkpoint descends from; 0 if from none."""
    return checkpoint.details.get("recount", 0) if checkpoint else 0


@dataclass(frozen=True)
class Staged:
    """A snapshot that is written but not live. It expires unless it is published."""

    key: str
    fields: int


class Snapshots:
    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._connection = connection
        self._keys = keys

    def manifest(self, name: str) -> Manifest | None:
        return self.manifests([self._keys.snapshot(name)])[0]

    def manifests(self, keys: Sequence[str]) -> list[Manifest | None]:
        replies = self._connection.run([("HMGET", key, "token", "manifest") for key in keys])
        return [Manifest(token.decode(), **json.loads(rest)) if token else None for token, rest in replies]

    def load(self, name: str) -> tuple[Manifest, dict[str, Any]] | None:
        """The live snapshot. If it is replaced while being read, the new one."""
        import cramjam
        import numpy as np

        while manifest := self.manifest(name):
            compressed = bytearray()
            for chunk in range(manifest.chunks):
                token, data = self._connection.call("HMGET", self._keys.snapshot(name), "token", chunk)
                if token != manifest.token.encode():
                    break
                compressed += data
            else:
                with np.load(cramjam.zstd.decompress(compressed)) as archive:
                    return manifest, dict(archive)
        return None

    def publish(
        self, name: str, arrays: dict[str, Any], details: dict[str, Any], follows: Manifest | None
    ) -> bool:
        """Swap in a snapshot atomically. False if `follows` is no longer the live one."""
        staged = self.stage(name, arrays, details)
        keys = (self._keys.snapshot(name), staged.key)
        return bool(
            self._connection.call(*script("publish", keys, follows.token if follows else "", staged.fields))
        )

    def stage(self, name: str, arrays: dict[str, Any], details: dict[str, Any]) -> Staged:
        import cramjam
        import numpy as np

        archive = io.BytesIO()
        np.savez(archive, allow_pickle=False, **arrays)
        data = bytes(cramjam.zstd.compress(archive.getbuffer(), level=3))
        starts = range(0, len(data), _CHUNK_BYTES)
        token = secrets.token_hex(8)
        staging = self._keys.staging(name, token)
        fields: dict[Any, Any] = {chunk: data[at : at + _CHUNK_BYTES] for chunk, at in enumerate(starts)}
        fields["token"] = token
        fields["manifest"] = json.dumps({"chunks": len(starts), "size": len(data), "details": details})
        for field, value in fields.items():
            self._connection.call(*script("stage", (staging,), field, value, _STAGING_SECONDS))
        return Staged(staging, len(fields))
