"""The topics that the roles need, and what each is like when it has to be created."""

from dataclasses import dataclass, field

from stream_rec.kafka.retention import DAY_MS, FOR_EVER
from stream_rec.settings import Settings

REPLICAS = 3  # with two of them in sync, one broker can fail and nothing stops or is lost


@dataclass(frozen=True)
class TopicSpec:
    partitions: int = 1
    config: dict[str, str] = field(default_factory=dict)


def topic_specs(settings: Settings) -> dict[str, TopicSpec]:
    """Every topic that the roles need, as it is created when missing."""
    topics = settings.topics
    inputs = {
        "events": TopicSpec(settings.kafka_options.partitions),
        # Item updates are partial and must be replayed in order, so the topic is not split or compacted.
        "items": TopicSpec(config=FOR_EVER),
        "users": TopicSpec(),  # its retention follows from that of the events topics
    }
    return {name: inputs[settings.target_of(name)] for name in settings.input_topics} | {
        topics.metrics: TopicSpec(config={"retention.ms": str(DAY_MS)}),
        topics.alerts: TopicSpec(),
        topics.dead_letters: TopicSpec(),
    }


def optional_topic_specs(settings: Settings) -> dict[str, TopicSpec]:
    """The topics that the roles can do without, since a deployment may not be allowed to create them."""
    return {settings.topics.settings: TopicSpec(config={"cleanup.policy": "compact"})}


def events_topics(settings: Settings) -> list[str]:
    """The input topics that carry events."""
    return [name for name in settings.input_topics if settings.target_of(name) == "events"]
