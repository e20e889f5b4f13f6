"""What is wrong with the settings of existing topics, and how to mend it."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import KafkaDenied
from stream_rec.kafka.retention import FOR_EVER, Config, kept_at_least, outliving
from stream_rec.kafka.specs import REPLICAS, events_topics, topic_specs
from stream_rec.kafka.topics import Admin
from stream_rec.settings import Settings

log = logging.getLogger(__name__)

_LOST_BY_COMPACTION = {
    "events": "all but each user's last event",
    "items": "the fields that an item's last update left out",
    "users": "all but each user's last change, erasures and merges among them",
}
_LOST_BY_RETENTION = {
    "items": "drops old records, so a rebuild would lack items",
    "users": "can drop a record sooner than an events topic does, so a rebuild would bring erased users back",
}


@dataclass(frozen=True)
class Finding:
    """`problem` and `remedy` are sentences.

    `spoils_rebuild`: Redis could not be rebuilt rightly from the topics, even if no broker ever fails.
    `lengthen` is the remedy as topic settings, where it only keeps records longer and so is safe to apply.
    """

    topic: str
    problem: str
    remedy: str
    spoils_rebuild: bool = False
    lengthen: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.problem} {self.remedy}"


def prepare_topics(settings: Settings) -> None:
    """At a start: create missing topics, lengthen retention where that is allowed, and log what is left."""
    admin = Admin(settings)
    topics = admin.ensure(topic_specs(settings))
    if nameless := [name for name in settings.input_topics if not topics[name].has_id]:
        raise StreamRecError(
            f"Kafka gives the topic {nameless[0]} no topic id, so its records would be skipped if it were "
            "ever recreated. Use Kafka 2.8 or later, with inter.broker.protocol.version at least 2.8."
        )
    for finding in check_topics(settings, admin):
        may_mend = finding.lengthen and settings.kafka_options.create_topics
        if may_mend and admin.configure(finding.topic, finding.lengthen):
            log.info("Set %s on the topic %s.", _listed(finding.lengthen), finding.topic)
        else:
            log.warning("%s", finding)


def check_topics(settings: Settings, admin: Admin | None = None) -> list[Finding]:
    """The findings on the input topics that exist. Changes nothing, and raises KafkaUnavailable."""
    admin = admin or Admin(settings)
    if admin.in_memory:
        return []
    replicas = admin.replicas(settings.input_topics)
    findings, configs = [], {}
    for name in replicas:
        try:
            configs[name] = admin.config(name)
        except KafkaDenied:
            problem = f"The settings of {name} may not be read, so its retention is not checked."
            findings.append(Finding(name, problem, "Grant DescribeConfigs on it."))
    findings += _retention(settings, configs)
    wanted = settings.kafka_options.replication or min(REPLICAS, admin.broker_count())
    for name, config in configs.items():
        findings += _durability(name, config, replicas[name], wanted)
    return findings


def _retention(settings: Settings, configs: Mapping[str, Config]) -> Iterator[Finding]:
    events = [configs[name] for name in events_topics(settings) if name in configs]
    needs = {"items": FOR_EVER} | ({"users": outliving(events)} if events else {})
    for name, config in configs.items():
        if name in settings.sources or name in settings.events.topics:
            continue  # how another system keeps its topic is that system's business
        target = settings.target_of(name)
        if "compact" in config.get("cleanup.policy", ""):
            problem = f"{name} is compacted, which drops {_LOST_BY_COMPACTION[target]}."
            kept = {} if target == "events" else FOR_EVER  # or the change itself would delete records
            yield Finding(name, problem, _alter(name, {"cleanup.policy": "delete"} | kept), True)
        if target in needs and kept_at_least(config) < kept_at_least(needs[target]):
            # Where only the limit on bytes is at fault, a longer time must stay as it is.
            longer = max(needs[target], {**config, "retention.bytes": "-1"}, key=kept_at_least)
            change = {key: longer[key] for key in FOR_EVER}
            yield Finding(name, f"{name} {_LOST_BY_RETENTION[target]}.", _alter(name, change), True, change)


def _durability(name: str, config: Config, replicas: int, wanted: int) -> Iterator[Finding]:
    if replicas < wanted:
        problem = f"{name} has only {replicas} of {wanted} replicas, so a lost broker can stop ingest."
        yield Finding(name, problem, "Add replicas with kafka-reassign-partitions.sh.")
    if replicas >= REPLICAS and int(config.get("min.insync.replicas", 2)) < 2:
        problem = f"{name} acknowledges records that only one broker has."
        yield Finding(name, problem, _alter(name, {"min.insync.replicas": "2"}))
    if config.get("unclean.leader.election.enable") == "true":
        problem = f"{name} allows unclean elections, which drop acknowledged records."
        yield Finding(name, problem, _alter(name, {"unclean.leader.election.enable": "false"}))


def _alter(name: str, change: Config) -> str:
    return (
        "Run `kafka-configs.sh --bootstrap-server BROKER --alter "
        f"--topic {name} --add-config {_listed(change)}`."
    )


def _listed(config: Config) -> str:
    return ",".join(map("=".join, config.items()))
