"""The mock cluster as the front drives it. Nothing else writes to it, so its offsets are the spool's."""

import json
import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stream_rec.errors import StreamRecError
from stream_rec.kafka.topics import Partition
from stream_rec.local.broker import Broker
from stream_rec.local.front import batches, wire

CAPACITY = 5 * 2**20  # bytes of batches in a partition, past which the mock drops the oldest
_MAX_COUNT = 2**31 - 1
_QUEUED_BATCHES, _QUEUED_BATCH_BYTES = 100, 2**14


class Mock:
    """A new mock that passes for the last one. `partitions` has each known topic's number of partitions.

    The mock draws new ids for the cluster and its topics at every start. `file` keeps those of their first
    start, and clients are shown these. `wanted` are further topics, and `front` the address to advertise.
    """

    def __init__(self, file: Path, wanted: Mapping[str, int], front: tuple[str, int]) -> None:
        self.broker, self._file = Broker(), file
        host, _, port = self.broker.address.rpartition(":")
        self.address = (host, int(port))
        for api, last in wire.LAST_VERSIONS.items():
            self.broker.control("set_apiversion", api, 0, last)
        self.broker.advertise(*front)
        connection = socket.create_connection(self.address)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._send, self._answers = connection.sendall, connection.makefile("rb")
        self._queued: list[tuple[Partition, bytes]] = []
        self._expected: list[tuple[int, int]] = []

        self._kept: dict[str, Any] = json.loads(file.read_text()) if file.exists() else {"topics": {}}
        # The ids are long and random, so they can be replaced in a frame without parsing it.
        self._ids: dict[bytes, bytes] = {}
        self.partitions: dict[str, int] = {}
        counts = {name: topic["partitions"] for name, topic in self._kept["topics"].items()}
        for name in {**counts, **wanted}:
            count = max(counts.get(name, 0), wanted.get(name, 0))
            self.broker.control("topic_create", name.encode(), count, 1)
            self._learn(name)

    def has(self, partition: Partition) -> bool:
        """The mock creates any topic that a producer asks about, so one that is not known is looked for."""
        if partition.topic not in self.partitions and wire.TOPIC_NAME.fullmatch(partition.topic):
            self._learn(partition.topic)
        return 0 <= partition.partition < self.partitions.get(partition.topic, 0)

    def append(self, partition: Partition, batch: bytes, offset: int) -> None:
        """Batches are handed over together, which is cheaper. Call `flush` before any request to the mock."""
        self._queued.append((partition, batch))
        self._expected.append((wire.Code.NONE, offset))
        if len(batch) > _QUEUED_BATCH_BYTES or len(self._queued) >= _QUEUED_BATCHES:
            self.flush()

    def flush(self) -> None:
        """Blocks for a moment, so that no request sees the spool and the mock differ."""
        if self._queued:
            outcomes = wire.read_produce_answer(self._ask(wire.produce_request(*self._queued)))
            if outcomes != self._expected:
                raise StreamRecError(f"The mock cluster answered {outcomes} in place of {self._expected}.")
            self._queued, self._expected = [], []

    def skip(self, partition: Partition, end: int, offset: int) -> None:
        """Empty a partition that ends at `end`, and have it go on from a later offset."""
        for start in range(end, offset, _MAX_COUNT):
            self.append(partition, batches.filler(min(_MAX_COUNT, offset - start)), start)
        self.flush()
        self.broker.delete_records(*partition, offset)

    def with_lasting_ids(self, answer: bytes) -> bytes:
        for own, lasting in self._ids.items():
            answer = answer.replace(own, lasting)
        return answer

    def with_own_ids(self, request: bytes) -> bytes:
        for own, lasting in self._ids.items():
            request = request.replace(lasting, own)
        return request

    def _ask(self, frame: bytes) -> bytes:
        self._send(wire.sized(frame))
        return self._answers.read(int.from_bytes(self._answers.read(4)))

    def _learn(self, name: str) -> None:
        if not (found := wire.read_metadata_answer(self._ask(wire.metadata_request(name)))):
            return
        topic = {"id": found.topic_id.hex()} | self._kept["topics"].get(name, {})
        topics = self._kept["topics"] | {name: topic | {"partitions": found.partitions}}
        self._keep({"cluster": found.cluster_id} | self._kept | {"topics": topics})
        self.partitions[name] = found.partitions
        self._ids[found.topic_id] = bytes.fromhex(topic["id"])
        own, lasting = found.cluster_id.encode(), self._kept["cluster"].encode()
        # A string follows its length or, in later versions of the protocol, its length plus one.
        self._ids |= {
            bytes([len(own) + more]) + own: bytes([len(lasting) + more]) + lasting for more in (0, 1)
        }

    def _keep(self, kept: dict[str, Any]) -> None:
        if kept != self._kept:
            draft = self._file.with_suffix(".new")
            with draft.open("w") as file:
                print(json.dumps(kept, indent=2), file=file, flush=True)
                os.fsync(file.fileno())
            draft.replace(self._file)
            self._kept = kept
