"""Whether Kafka can be used, and its topics will keep what a rebuild needs."""

from collections.abc import Iterator

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import KafkaDenied, group_id
from stream_rec.kafka.inspection import Inspector
from stream_rec.kafka.specs import topic_specs
from stream_rec.kafka.topic_check import check_topics
from stream_rec.kafka.topics import Admin
from stream_rec.live.doctor.results import Result, skewed
from stream_rec.settings import Settings

_MAX_WAIT_SECONDS = 5


def check(settings: Settings) -> Iterator[Result]:
    timeout = min(settings.kafka_options.timeout_seconds, _MAX_WAIT_SECONDS)
    try:
        admin = Admin(settings, timeout)
        brokers = admin.broker_count()
    except StreamRecError as error:
        yield Result.problem(
            "kafka.connection", str(error), "Start Kafka, or correct `kafka` and `kafka_options`."
        )
        return
    if admin.in_memory:
        yield Result.ok(
            "kafka.connection", "The embedded broker answers. It has no rights or topic settings."
        )
        return
    yield Result.ok("kafka.connection", f"Kafka answers, with {brokers} live broker{'s' * (brokers != 1)}.")

    inspector = Inspector(settings, timeout)
    rights = inspector.topic_rights(topic_specs(settings))
    lacking = list(_rights(settings, rights, inspector))
    yield from lacking or [
        Result.ok("kafka.rights", "The user has the needed rights on the topics and the group.")
    ]
    if all("DESCRIBE" in granted for granted in rights.values() if granted is not None):
        flaws = list(_topics(settings, admin))
        yield from flaws or [
            Result.ok("kafka.topics", "Every topic exists, with leaders and sound settings.")
        ]
    yield from _settings_copy(settings, admin, inspector)
    yield from _clock(inspector)


def _rights(settings: Settings, rights: dict[str, set[str] | None], inspector: Inspector) -> Iterator[Result]:
    def lacks(kind: str, name: str, needed: set[str], granted: set[str] | None) -> Iterator[Result]:
        if granted is not None and (missing := sorted(needed - granted)):
            names = [right.title().replace("_", "") for right in missing]
            options = " ".join(f"--operation {right}" for right in names)
            remedy = (
                "Run `kafka-acls.sh --bootstrap-server BROKER --add --allow-principal User:NAME "
                f"{options} --{kind} {name}`."
            )
            yield Result.problem(
                "kafka.rights", f"The user lacks {', '.join(names)} on the {kind} {name}.", remedy
            )

    for name, granted in rights.items():
        ours = name in settings.topics  # a topic that another team fills is only read
        needed = {"READ", *["WRITE"] * ours, *["DESCRIBE_CONFIGS"] * (name in settings.input_topics)}
        yield from lacks("topic", name, needed, granted)
    yield from lacks("group", group_id(settings), {"READ"}, inspector.group_rights())


def _topics(settings: Settings, admin: Admin) -> Iterator[Result]:
    topics, leaders = admin.survey(topic_specs(settings))
    if missing := [name for name in topic_specs(settings) if name not in topics]:
        message = f"These topics do not exist: {', '.join(missing)}."
        if settings.kafka_options.create_topics:
            yield Result.warning(
                "kafka.topics", message, "Start a role, which creates them if Kafka allows it."
            )
        else:
            yield Result.problem(
                "kafka.topics", message, "Create them, or switch kafka_options.create_topics on."
            )
    for name, topic in topics.items():
        if unled := [str(one.partition) for one in topic.partitions if one not in leaders]:
            message = f"These partitions of {name} have no leader: {', '.join(unled)}."
            yield Result.problem("kafka.topics", message, "Start the brokers that hold them.")
    for finding in check_topics(settings, admin):
        yield Result.problem("kafka.topics", finding.problem, finding.remedy)


def _settings_copy(settings: Settings, admin: Admin, inspector: Inspector) -> Iterator[Result]:
    """The roles work without this topic, so its lack is only a warning."""
    name = settings.topics.settings
    granted = inspector.topic_rights([name])[name]
    usable = admin.describe([name]) if granted is None else granted >= {"READ", "WRITE"}
    if not usable:
        message = f"{name} is missing or closed to the user, so the live settings would be lost with Redis."
        remedy = "Grant Read and Write on it, and create it with cleanup.policy=compact if no role may."
        yield Result.warning("kafka.settings", message, remedy)


def _clock(inspector: Inspector) -> list[Result]:
    try:
        skew = inspector.clock_skew()
    except KafkaDenied:
        remedy = "To check them, grant Describe on the topic __consumer_offsets."
        return [Result.warning("kafka.clock", "The brokers' clocks are not checked.", remedy)]
    if skew is None:
        message = (
            "No broker's clock is seen to be ahead. A slow one shows only while some group commits offsets."
        )
        return [Result.ok("kafka.clock", message)]
    return skewed("kafka.clock", "a broker", skew) or [
        Result.ok("kafka.clock", "The clock of the broker that took a commit agrees with this machine's.")
    ]
