"""The mock cluster as the front drives it. Nothing else writes to it, so its offsets are the spool's."""

import hashlib
import socket
from collections.abc import Mapping

from confluent_kafka import TopicCollection
from confluent_kafka.admin import AdminClient

from stream_rec.errors import StreamRecError
from stream_rec.kafka.topics import Partition
from stream_rec.local.broker import Broker
from stream_rec.local.front import batches, wire

CAPACITY = 5 * 2**20  # bytes of batches in a partition, past which the mock drops the oldest
_MAX_COUNT = 2**31 - 1


class Mock:
    """`topics` has each topic's number of partitions. Clients are told of `front`, and of ids that follow
    from `identity` in place of the mock's random ones.
    """

    def __init__(self, topics: Mapping[str, int], front: tuple[str, int], identity: str) -> None:
        self.broker = Broker()
        host, _, port = self.broker.address.rpartition(":")
        self.address = (host, int(port))
        for name, partitions in topics.items():
            self.broker.control("topic_create", name.encode(), partitions, 1)
        self._ids = self._lasting_ids(list(topics), identity)
        for api, last in wire.LAST_VERSIONS.items():
            self.broker.control("set_apiversion", api, 0, last)
        self.broker.advertise(*front)
        connection = socket.create_connection(self.address)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._send, self._answers = connection.sendall, connection.makefile("rb")

    def has(self, partition: Partition) -> bool:
        # A batch of no records is refused in any case, and the code tells why.
        return self._produce(partition, batches.filler(0))[0] != wire.Code.UNKNOWN_TOPIC_OR_PARTITION

    def append(self, partition: Partition, batch: bytes, offset: int) -> None:
        """Blocks for a moment, so that no request sees the spool and the mock differ."""
        if (outcome := self._produce(partition, batch)) != (wire.Code.NONE, offset):
            raise StreamRecError(f"The mock cluster answered {outcome} for offset {offset} of {partition}.")

    def skip(self, partition: Partition, end: int, offset: int) -> None:
        """Empty a partition that ends at `end`, and have it go on from a later offset."""
        for start in range(end, offset, _MAX_COUNT):
            self.append(partition, batches.filler(min(_MAX_COUNT, offset - start)), start)
        self.broker.delete_records(*partition, offset)

    def with_lasting_ids(self, answer: bytes) -> bytes:
        for own, lasting in self._ids.items():
            answer = answer.replace(own, lasting)
        return answer

    def with_own_ids(self, request: bytes) -> bytes:
        for own, lasting in self._ids.items():
            request = request.replace(lasting, own)
        return request

    def _produce(self, partition: Partition, batch: bytes) -> tuple[int, int]:
        self._send(wire.sized(wire.produce_request(partition, batch)))
        return wire.read_produce_answer(self._answers.read(int.from_bytes(self._answers.read(4))))

    def _lasting_ids(self, topics: list[str], identity: str) -> dict[bytes, bytes]:
        """The ids are long and random, so they can be replaced in a frame without parsing it."""
        admin = AdminClient({"bootstrap.servers": self.broker.address, "log_level": 2})
        own, lasting = (
            str(admin.list_topics(timeout=60).cluster_id).encode(),
            f"mockCluster{identity}".encode(),
        )
        # A string follows its length or, in later versions of the protocol, its length plus one.
        ids = {bytes([len(own) + more]) + own: bytes([len(lasting) + more]) + lasting for more in (0, 1)}
        for name, answer in admin.describe_topics(TopicCollection(topics)).items():
            topic_id = answer.result().topic_id
            halves = (topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits())
            packed = b"".join(half.to_bytes(8, signed=True) for half in halves)
            ids[packed] = hashlib.blake2s(f"{identity} {name}".encode(), digest_size=16).digest()
        return ids
