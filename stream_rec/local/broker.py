"""The mock cluster inside librdkafka, run in this process: the core of the embedded broker."""

import ctypes
import time
from typing import Any

from confluent_kafka import cimpl

from stream_rec.errors import StreamRecError
from stream_rec.kafka.specs import topic_specs
from stream_rec.settings import Settings

_NODE = 1
_PRODUCER = 0


class Broker:
    """One broker on a random loopback port, with groups and commits.

    It lives in memory and silently drops the oldest records past 5 MiB a partition, so `up` runs it
    behind `local.front`. It has no CreateTopics request: use `create_topics`.
    """

    def __init__(self) -> None:
        # Symbols are looked up through the extension module, which links the wheel's own librdkafka.
        self._library = ctypes.CDLL(cimpl.__file__)
        problem = ctypes.create_string_buffer(512)
        config = self._new("rd_kafka_conf_new")
        # The client only hosts the cluster, and would warn that it has no servers to talk to.
        self._library.rd_kafka_conf_set(config, b"log_level", b"3", problem, ctypes.c_size_t(len(problem)))
        self._client = self._new("rd_kafka_new", _PRODUCER, config, problem, ctypes.c_size_t(len(problem)))
        self._cluster = self._new("rd_kafka_mock_cluster_new", self._client, 1)
        # Without a controller, admin requests such as DescribeTopics wait for ever.
        self._library.rd_kafka_mock_set_controller_id(self._cluster, _NODE)
        self._library.rd_kafka_mock_group_initial_rebalance_delay_ms(self._cluster, 1)
        bootstraps = self._library.rd_kafka_mock_cluster_bootstraps
        bootstraps.restype = ctypes.c_char_p
        self.address: str = bootstraps(self._cluster).decode()

    def create_topics(self, settings: Settings) -> None:
        """Create those of the settings' topics that are missing."""
        for name, spec in topic_specs(settings).items():
            self._call("topic_create", name.encode(), spec.partitions, 1)

    def delete_records(self, topic: str, partition: int, before: int) -> None:
        """Drop the records before an offset, as retention would."""
        self._call("partition_delete_records", topic.encode(), partition, ctypes.c_int64(before))

    def advertise(self, host: str, port: int) -> None:
        """Tell clients of this address in place of the broker's own."""
        self._call("broker_set_host_port", _NODE, host.encode(), port)

    def control(self, operation: str, *arguments: Any) -> None:
        """Call `rd_kafka_mock_<operation>` of rdkafka_mock.h, one of those that return an error code."""
        if code := self._call(operation, *arguments):
            raise StreamRecError(f"The embedded broker refused {operation}: {cimpl.KafkaError(code).str()}")

    def close(self) -> None:
        self._call("cluster_destroy")
        self._library.rd_kafka_destroy(self._client)

    def _call(self, operation: str, *arguments: Any) -> int:
        # A request on the heels of another can miss the broker thread's wake-up, and then waits a second.
        time.sleep(0.002)
        return getattr(self._library, f"rd_kafka_mock_{operation}")(self._cluster, *arguments)

    def _new(self, constructor: str, *arguments: Any) -> ctypes.c_void_p:
        function = getattr(self._library, constructor)
        function.restype = ctypes.c_void_p
        pointer = function(*arguments)
        if not pointer:
            raise StreamRecError(f"The embedded broker could not start: {constructor} failed")
        return ctypes.c_void_p(pointer)
