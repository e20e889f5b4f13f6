"""Questions that only `doctor` puts to a cluster: what we may do there, and what time it has."""

import time
from collections.abc import Iterable
from typing import Any

from confluent_kafka import KafkaError, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from stream_rec.kafka.clients import group_id
from stream_rec.kafka.inquirer import Inquirer
from stream_rec.settings import Settings

_COMMITS = "__consumer_offsets"
_WATCH_SECONDS = 6  # ingest commits every five
_REFUSED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)


class Inspector:
    """Each method only reads, and raises KafkaUnavailable if it gets no answer in time.

    Rights are named as `READ` or `DESCRIBE_CONFIGS`, and are None where Kafka does not say, as of
    something that does not exist.
    """

    def __init__(self, settings: Settings, timeout: float) -> None:
        self._group = group_id(settings)
        self._inquirer = Inquirer(settings, timeout)

    def topic_rights(self, names: Iterable[str]) -> dict[str, set[str] | None]:
        return self._rights(AdminClient.describe_topics, TopicCollection(list(names)))

    def group_rights(self) -> set[str] | None:
        return self._rights(AdminClient.describe_consumer_groups, [self._group])[self._group]

    def _rights(self, request: Any, subjects: Any) -> dict[str, set[str] | None]:
        def granted(answer: Any) -> set[str] | None:
            if isinstance(answer, KafkaError):
                return set() if answer.code() in _REFUSED else None
            return {one.name for one in answer.authorized_operations or ()} or None

        answers = self._inquirer.ask("read our rights", request, subjects, include_authorized_operations=True)
        return {name: granted(answer) for name, answer in answers.items()}

    def clock_skew(self) -> float | None:
        """Seconds by which a broker's clock is ahead of ours: the furthest one seen, or None.

        No request asks a broker the time, but each stamps the offsets that groups commit. A stamp in our
        future shows a fast clock. Only a stamp that appears while we watch can show a slow one.
        """
        found = self._inquirer.ask(
            "find the commits", AdminClient.describe_topics, TopicCollection([_COMMITS])
        )
        if isinstance(topic := found[_COMMITS], KafkaError):
            if topic.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            raise self._inquirer.errors.unavailable("find the commits", topic)
        request = {TopicPartition(_COMMITS, one.id): OffsetSpec.max_timestamp() for one in topic.partitions}

        def stamps() -> set[float]:
            answers = self._inquirer.results("read the times of commits", AdminClient.list_offsets, request)
            return {answer.timestamp / 1000 for answer in answers.values() if answer.timestamp > 0}

        deadline, earliest, old = time.monotonic() + _WATCH_SECONDS, time.time(), stamps()
        while True:
            time.sleep(0.2)
            asked, new, latest = time.time(), stamps(), time.time()
            shown = [stamp for stamp in new if stamp > latest or stamp not in old]
            if shown or time.monotonic() > deadline:
                return max(
                    (stamp - min(max(stamp, earliest), latest) for stamp in shown), key=abs, default=None
                )
            earliest = asked
