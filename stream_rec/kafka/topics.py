"""The topics as the cluster has them: their partitions, offsets and settings."""

import hashlib
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import KafkaDenied, KafkaUnavailable, new_client
from stream_rec.kafka.inquirer import Inquirer
from stream_rec.kafka.retention import FOR_EVER, outliving
from stream_rec.kafka.specs import REPLICAS, events_topics, optional_topic_specs, topic_specs
from stream_rec.settings import Settings


class Partition(NamedTuple):
    topic: str
    partition: int


class TopicInfo(NamedTuple):
    """`identity` changes when the topic is recreated, or the cluster replaced, provided that it `has_id`."""

    name: str
    identity: str
    partition_count: int
    has_id: bool = True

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
        self.settings = settings
        self._timeout = timeout or settings.kafka_options.timeout_seconds
        self._inquirer = Inquirer(settings, self._timeout)
        self._cluster_id: str | None = None

    @property
    def in_memory(self) -> bool:
        """Whether this is the embedded broker, even if it was named like any other."""
        return self._cluster().startswith("mockCluster")

    def broker_count(self) -> int:
        """How many are alive."""
        return len(self._describe_cluster().nodes)

    def describe(self, names: Iterable[str]) -> dict[str, TopicInfo]:
        """Those of the topics that exist."""
        return self.survey(names)[0]

    def survey(self, names: Iterable[str]) -> tuple[dict[str, TopicInfo], dict[Partition, int]]:
        """What `describe` gives, and the broker that leads each partition that has a leader."""
        cluster, topics = self._cluster(), {}
        leaders: dict[Partition, int] = {}
        for name, topic in self._descriptions(names).items():
            identity = hashlib.blake2s(f"{cluster} {topic.topic_id}".encode(), digest_size=6).hexdigest()
            has_id = bool(topic.topic_id.get_most_significant_bits())
            topics[name] = TopicInfo(name, identity, len(topic.partitions), has_id)
            leaders |= {Partition(name, one.id): one.leader.id for one in topic.partitions if one.leader}
        return topics, leaders

    def replicas(self, names: Iterable[str]) -> dict[str, int]:
        """For each topic that exists, the replicas of the partition that has the fewest."""
        topics = self._descriptions(names)
        return {name: min(len(one.replicas) for one in topic.partitions) for name, topic in topics.items()}

    def config(self, name: str) -> dict[str, str]:
        """A topic's settings in Kafka, with those that it takes from the broker."""
        resources = [ConfigResource(ResourceType.TOPIC, name)]
        action = f"read the settings of {name}"
        (entries,) = self._inquirer.results(
            action, AdminClient.describe_configs, resources, known=[name]
        ).values()
        return {key: entry.value for key, entry in entries.items() if entry.value is not None}

    def configure(self, name: str, change: Mapping[str, str]) -> bool:
        """Change some of a topic's settings. False if Kafka does not allow it."""
        entries = [ConfigEntry(*item, incremental_operation=AlterConfigOpType.SET) for item in change.items()]
        resources = [ConfigResource(ResourceType.TOPIC, name, incremental_configs=entries)]
        action = f"change the settings of {name}"
        (answer,) = self._inquirer.ask(action, AdminClient.incremental_alter_configs, resources).values()
        return not isinstance(answer, KafkaError)

    def ensure(self, names: Iterable[str]) -> dict[str, TopicInfo]:
        """Describe the topics, after creating those that are missing, or name them in an error."""
        names = list(names)
        found = self.describe(names)
        missing = [name for name in names if name not in found]
        if missing and not self.settings.kafka_options.create_topics:
            raise StreamRecError(
                f"Missing Kafka topics: {', '.join(missing)}. "
                "Create them, or switch kafka_options.create_topics on."
            )
        for done, name in enumerate(missing):
            if refusal := self._create(name, found):
                left = ", ".join(missing[done:])
                raise StreamRecError(f"Missing Kafka topics: {left}. Kafka refused {name}: {refusal.str()}")
            found |= self._await(name)
        return found

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The first offset that each partition still holds."""
        return self._offsets(partitions, OffsetSpec.earliest(), IsolationLevel.READ_UNCOMMITTED)

    def ends(self, partitions: Iterable[Partition], committed: bool = True) -> dict[Partition, int]:
        """The offset after each partition's last record or, if `committed`, that of an open transaction."""
        isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        return self._offsets(partitions, OffsetSpec.latest(), isolation)

    def _offsets(
        self, partitions: Iterable[Partition], which: OffsetSpec, isolation: IsolationLevel
    ) -> dict[Partition, int]:
        request = {TopicPartition(*partition): which for partition in partitions}
        if not request:
            return {}
        topics = sorted({one.topic for one in request})
        action = f"read the offsets of {', '.join(topics)}"
        answers = self._inquirer.results(
            action, AdminClient.list_offsets, request, known=topics, isolation_level=isolation
        )
        return {Partition(key.topic, key.partition): one.offset for key, one in answers.items()}

    def _descriptions(self, names: Iterable[str]) -> dict[str, Any]:
        if not (wanted := list(names)):
            return {}
        found = self._inquirer.ask("describe topics", AdminClient.describe_topics, TopicCollection(wanted))
        for name, answer in found.items():
            if isinstance(answer, KafkaError) and answer.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise self._inquirer.errors.unavailable(f"describe the topic {name}", answer)
        return {name: answer for name, answer in found.items() if not isinstance(answer, KafkaError)}

    def _cluster(self) -> str:
        if self._cluster_id is None:
            self._cluster_id = self._describe_cluster().cluster_id or ""
        return self._cluster_id

    def _describe_cluster(self) -> Any:
        return self._inquirer.results("connect", lambda client, **how: {0: client.describe_cluster(**how)})[0]

    def _create(self, name: str, known: Iterable[str]) -> KafkaError | None:
        """Returns Kafka's refusal, if any."""
        if self.in_memory:
            return self._create_by_asking(name)
        spec = (topic_specs(self.settings) | optional_topic_specs(self.settings))[name]
        asked = self.settings.kafka_options.replication
        config = spec.config | (self._outliving_events(known) if name == self.settings.topics.users else {})
        # Kafka is asked, not the brokers counted, because it also places replicas on one that is down.
        for replicas in [asked] if asked else range(REPLICAS, 0, -1):
            in_sync = {"min.insync.replicas": "2"} if replicas >= REPLICAS else {}
            request = [NewTopic(name, spec.partitions, replicas, config=config | in_sync)]
            refusal = self._inquirer.ask(f"create the topic {name}", AdminClient.create_topics, request)[name]
            if refusal is None or refusal.code() == KafkaError.TOPIC_ALREADY_EXISTS:
                return None
            if refusal.code() != KafkaError.INVALID_REPLICATION_FACTOR:
                break
        return refusal

    def _outliving_events(self, known: Iterable[str]) -> dict[str, str]:
        """`known` topics exist, though some brokers may not have heard of them yet."""
        with suppress(KafkaDenied):
            events = events_topics(self.settings)
            existing = {*known, *self.describe(events)}
            return outliving([self.config(name) for name in events if name in existing])
        return FOR_EVER

    def _create_by_asking(self, name: str) -> KafkaError | None:
        """The embedded broker has no CreateTopics, but makes any topic that a producer asks about."""
        try:
            with new_client(Producer, self.settings, config={"allow.auto.create.topics": True}) as producer:
                return producer.list_topics(name, self._timeout).topics[name].error
        except KafkaException as error:
            raise self._inquirer.errors.unavailable(f"create the topic {name}", error.args[0]) from None

    def _await(self, name: str) -> dict[str, TopicInfo]:
        """A new topic takes a moment to reach every broker."""
        deadline = time.monotonic() + self._timeout
        while not (found := self.describe([name])):
            if time.monotonic() > deadline:
                raise KafkaUnavailable(f"The new Kafka topic {name} did not appear.")
            time.sleep(0.02)
        return found
