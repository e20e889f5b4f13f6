"""How processes hear of each other: leases, heartbeats, progress and wake-ups."""

import json
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from stream_rec.store.connection import Command, Connection, script
from stream_rec.store.keys import Keys, LedgerKeys
from stream_rec.store.ledger import interleave, mark_field

# A subscription left on a former primary gets no error, only silence. So a silent one is made anew.
_SILENCE_SECONDS = 3.0


class Lease:
    """The right to do a job alone. It lapses unless it is renewed."""

    def __init__(self, connection: Connection, key: str, seconds: float) -> None:
        self._connection = connection
        self._key = key
        self.seconds = seconds
        self.token = secrets.token_hex(8)

    def acquire(self) -> bool:
        """Take or renew the lease. False if someone else has it."""
        return bool(
            self._connection.call(*script("lease", (self._key,), self.token, int(self.seconds * 1000)))
        )

    def release(self) -> None:
        self._connection.call(*script("lease", (self._key,), self.token, 0))


class Workers:
    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._connection = connection
        self._key = keys.workers

    def beat(self, role: str, name: str, info: Mapping[str, Any]) -> None:
        self._connection.call("HSET", self._key, name, json.dumps({**info, "role": role, "at": time.time()}))

    def read(self) -> dict[str, dict[str, Any]]:
        """Each worker's last heartbeat by name: `role`, `at` and whatever it reported."""
        return {
            name.decode(): json.loads(beat)
            for name, beat in self._connection.call("HGETALL", self._key).items()
        }

    def remove(self, names: Sequence[str]) -> None:
        if names:
            self._connection.call("HDEL", self._key, *names)


class Progress:
    """How far each Kafka partition is applied. For waiting and for lag; ingest resumes from the ledgers."""

    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._connection = connection
        self._keys = keys

    def read(self) -> dict[str, int]:
        offsets = self._connection.call("HGETALL", self._keys.progress)
        return {partition_id.decode(): int(offset) for partition_id, offset in offsets.items()}

    def announce(self, offsets: Mapping[str, int], shards: Iterable[int] = ()) -> None:
        """Record applied offsets, and wake whoever follows these shards, the catalogue or the model."""
        commands: list[Command] = []
        if offsets:
            commands.append(("HSET", self._keys.progress, *interleave(list(offsets), list(offsets.values()))))
        wake = ("PUBLISH", self._keys.wake, ",".join(map(str, shards)))
        if self._connection.clustered:  # its pipelines take only commands with a key
            self._connection.run(commands)
            commands = []
        self._connection.run([*commands, wake])

    def keep(self, offsets: Mapping[str, int]) -> None:
        """Record applied offsets, and that their partitions are still in use."""
        partition_ids = list(offsets)
        used = (
            "ZADD",
            self._keys.partition_ids,
            *interleave([time.time()] * len(partition_ids), partition_ids),
        )
        self._connection.run(
            [used, ("HSET", self._keys.progress, *interleave(partition_ids, list(offsets.values())))]
        )

    def forget_partitions(self, before: float, ledgers: Sequence[LedgerKeys]) -> None:
        """Drop the offsets of partitions that no worker has held since then, such as a deleted topic's."""
        partition_ids = [
            partition_id.decode()
            for partition_id in self._connection.call("ZRANGEBYSCORE", self._keys.partition_ids, 0, before)
        ]
        if partition_ids:
            self._connection.run([("HDEL", keys.state, *map(mark_field, partition_ids)) for keys in ledgers])
            self._connection.run(
                [
                    ("HDEL", self._keys.progress, *partition_ids),
                    ("ZREM", self._keys.partition_ids, *partition_ids),
                ]
            )


class Listener:
    """Waits for `Progress.announce`. Wake-ups can be missed, so its user also looks for work on a timer."""

    def __init__(self, connection: Connection, keys: Keys) -> None:
        self._connection, self._name = connection, keys.wake
        self._subscribe()

    def _subscribe(self) -> None:
        with self._connection.attempt():
            self._heard_at = time.monotonic()
            self._channel = self._connection.client.pubsub()
            self._channel.subscribe(self._name)

    def wait(self, seconds: float) -> set[int] | None:
        """The shards announced since the last call, or None if nothing at all was."""
        if time.monotonic() - self._heard_at > _SILENCE_SECONDS:
            self.close()
            self._subscribe()
            return set()
        shards = None
        with self._connection.attempt():
            while message := self._channel.get_message(timeout=seconds if shards is None else 0):
                if message["type"] == "message":
                    self._heard_at = time.monotonic()
                    shards = (shards or set()) | {
                        int(shard) for shard in message["data"].split(b",") if shard
                    }
        return shards

    def close(self) -> None:
        self._channel.close()
