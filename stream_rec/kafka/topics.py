"""The topics: what they should be, and what the cluster says of them."""

import hashlib
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import ConnectionErrors, KafkaUnavailable, client_config, reader
from stream_rec.settings import Settings

_DAY_MS = 86_400_000


@dataclass(frozen=True)
class TopicSpec:
    partitions: int = 1
    config: dict[str, str] = field(default_factory=dict)


def topic_specs(settings: Settings) -> dict[str, TopicSpec]:
    """Every topic in use, as it is created when missing."""
    topics = settings.topics
    events = TopicSpec(settings.kafka_options.partitions)
    return dict.fromkeys([topics.events, *settings.events.topics], events) | {
        # Item updates are partial and must be replayed in order, so the topic is not split or compacted.
        topics.items: TopicSpec(config={"retention.ms": "-1"}),
        topics.users: TopicSpec(),
        topics.metrics: TopicSpec(config={"retention.ms": str(_DAY_MS)}),
        topics.alerts: TopicSpec(),
        topics.dead_letters: TopicSpec(),
    }


class Partition(NamedTuple):
    topic: str
    partition: int


class TopicInfo(NamedTuple):
    """`identity` changes when the topic is recreated, or the cluster replaced."""

    name: str
    identity: str
    partition_count: int

    @property
    def partitions(self) -> list[Partition]:
        return [Partition(self.name, number) for number in range(self.partition_count)]

    def partition_id(self, partition: int, marks: Iterable[str], renew: bool = False) -> str:
        """The name on which Redis hangs its mark for one partition, given the names that have marks.

        A log that was cut back below its mark reuses offsets, so it is read under the next name of
        a series. `renew` gives that next name; it becomes the current one once it has a mark.
        """
        prefix = f"{self.name}:{partition}:{self.identity}."
        latest = max((int(name.removeprefix(prefix)) for name in marks if name.startswith(prefix)), default=0)
        return f"{prefix}{latest + renew}"


class Admin:
    """Questions to the cluster. Thread-safe. Each raises KafkaUnavailable if it gets no answer in time."""

    def __init__(self, settings: Settings, timeout: float | None = None) -> None:
        self._settings = settings
        self._timeout = timeout or settings.kafka_options.timeout_seconds
        self._errors = ConnectionErrors(settings)
        try:
            self._client = AdminClient(client_config(settings, self._errors))
        except KafkaException as error:  # every user of Kafka makes an Admin first, so this covers them all
            raise StreamRecError(f"Cannot use kafka_options: {error.args[0].str()}") from None
        self._cluster_id: str | None = None

    @property
    def in_memory(self) -> bool:
        """Whether this is the embedded broker, even if it was named like any other."""
        return self._cluster().startswith("mockCluster")

    def describe(self, names: Iterable[str]) -> dict[str, TopicInfo]:
        """Those of the topics that exist."""
        cluster, wanted = self._cluster(), list(names)
        if not wanted:
            return {}
        answers = self._client.describe_topics(TopicCollection(wanted), request_timeout=self._timeout)
        found = {}
        for name, answer in answers.items():
            try:
                topic = answer.result()
            except KafkaException as error:
                if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    continue
                raise self._failure(f"describe the topic {name}", error) from None
            identity = hashlib.blake2s(f"{cluster} {topic.topic_id}".encode(), digest_size=6).hexdigest()
            found[name] = TopicInfo(name, identity, len(topic.partitions))
        return found

    def ensure(self, names: Iterable[str]) -> dict[str, TopicInfo]:
        """Describe the topics, after creating those that are missing, or name them in an error."""
        names = list(names)
        found = self.describe(names)
        missing = [name for name in names if name not in found]
        if missing and not self._settings.kafka_options.create_topics:
            raise StreamRecError(
                f"Missing Kafka topics: {', '.join(missing)}. "
                "Create them, or switch kafka_options.create_topics on."
            )
        if missing:
            self._create(missing)
        deadline = time.monotonic() + self._timeout
        while len(found) < len(set(names)):  # a new topic takes a moment to reach every broker
            if time.monotonic() > deadline:
                raise KafkaUnavailable(f"The new Kafka topics {', '.join(missing)} did not appear.")
            time.sleep(0.05)
            found = self.describe(names)
        return found

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The first offset that each partition still holds."""
        return self._offsets(partitions, OffsetSpec.earliest())

    def ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The offset after the last record of each partition, open transactions aside."""
        return self._offsets(partitions, OffsetSpec.latest())

    def shorter_than(self, offsets: Mapping[Partition, int]) -> set[Partition]:
        """The partitions whose log ends before these offsets."""
        ends = self.ends(offsets)
        suspects = {one for one, offset in offsets.items() if offset > ends[one]}
        if not suspects:
            return suspects
        # Some brokers understate their ends, so only a refused fetch is taken as proof.
        refused = set()
        with closing(reader(self._settings, "error")) as consumer:
            consumer.assign([TopicPartition(*one, offsets[one]) for one in suspects])
            deadline = time.monotonic() + self._timeout
            while suspects and time.monotonic() < deadline:
                if (answer := consumer.poll(0.05)) is not None:
                    one, error = Partition(answer.topic() or "", answer.partition() or 0), answer.error()
                    suspects.discard(one)
                    if error is not None and error.code() == KafkaError._AUTO_OFFSET_RESET:
                        refused.add(one)
        return refused

    def _offsets(self, partitions: Iterable[Partition], which: OffsetSpec) -> dict[Partition, int]:
        request = {TopicPartition(*partition): which for partition in partitions}
        if not request:
            return {}
        answers = self._client.list_offsets(
            request, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=self._timeout
        )
        try:
            return {Partition(key.topic, key.partition): one.result().offset for key, one in answers.items()}
        except KafkaException as error:
            raise self._failure("read offsets", error) from None

    def _cluster(self) -> str:
        if self._cluster_id is None:
            try:
                self._cluster_id = (
                    self._client.describe_cluster(request_timeout=self._timeout).result().cluster_id
                )
            except KafkaException as error:
                raise self._failure("connect", error) from None
        return self._cluster_id or ""

    def _create(self, names: list[str]) -> None:
        options = self._settings.kafka_options
        specs = topic_specs(self._settings)
        requests = [
            NewTopic(name, specs[name].partitions, options.replication or -1, config=specs[name].config)
            for name in names
        ]
        for name, answer in self._client.create_topics(requests, request_timeout=self._timeout).items():
            try:
                answer.result()
            except KafkaException as error:
                cause = error.args[0]
                if cause.code() == KafkaError._UNSUPPORTED_FEATURE:
                    self._create_by_asking(name)
                elif cause.code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT):
                    raise self._failure(f"create the topic {name}", error) from None
                elif cause.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise StreamRecError(
                        f"Missing Kafka topics: {', '.join(names)}. Kafka refused {name}: {cause.str()}"
                    ) from None

    def _create_by_asking(self, name: str) -> None:
        """The embedded broker has no CreateTopics, but makes any topic that a producer asks about."""
        try:
            with Producer(client_config(self._settings) | {"allow.auto.create.topics": True}) as producer:
                producer.list_topics(name, self._timeout)
        except KafkaException as error:
            raise self._failure(f"create the topic {name}", error) from None

    def _failure(self, action: str, error: KafkaException) -> KafkaUnavailable:
        self._client.poll(0)  # delivers the connection errors, which say more than a timeout does
        return self._errors.unavailable(action, error.args[0])
