"""Validated settings, from a TOML file and `STREAM_REC_*` variables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import Field, SecretStr, ValidationError, model_validator
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from stream_rec.errors import StreamRecError
from stream_rec.finding import DEFAULT_DATA_DIR, PREFIX, Found, find, overlay, read_file
from stream_rec.ids import pseudonym
from stream_rec.settings.events import NAMESPACE, EventSettings, SignalSettings
from stream_rec.settings.experiments import ExperimentSettings
from stream_rec.settings.feeds import MAX_CACHED_FEEDS, MAX_FEEDS, FeedName, FeedSettings
from stream_rec.settings.http import HttpSettings
from stream_rec.settings.kafka import KafkaSettings
from stream_rec.settings.monitoring import MonitoringSettings
from stream_rec.settings.ranking import RankingSettings
from stream_rec.settings.sources import SourceSettings, Target, TopicName
from stream_rec.settings.storage import LimitSettings, ListSettings, PrivacySettings, RedisSettings
from stream_rec.settings.training import TrainingSettings


class Topics(NamedTuple):
    events: str
    items: str
    users: str
    metrics: str
    alerts: str
    dead_letters: str

    @classmethod
    def of(cls, namespace: str) -> "Topics":
        return cls(*(f"{namespace}.{name.replace('_', '-')}" for name in cls._fields))

    settings: str


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_nested_delimiter="__",
        env_ignore_empty=True,
        frozen=True,
        hide_input_in_errors=True,
    )

    kafka: str | None = Field(
        default=None, description="Bootstrap servers, `host:port,...`. Unset: `up` embeds one."
    )
    redis: str | None = Field(
        default=None,
        repr=False,
        description="The [URL](operations.md#redis) of one node, or of Sentinels. Unset: `up` embeds one.",
    )
    namespace: str = Field(
        default="rec",
        pattern=NAMESPACE,
        description="Prefix of every topic, group and key.",
    )
    data_dir: Path = Field(
        default=Path(DEFAULT_DATA_DIR), description="Where `up` keeps its state and its addresses."
    )
    embedded_broker: bool = Field(
        default=False, description="Set by `up` with its own broker: every write waits until Redis has it."
    )
    api_key: SecretStr | None = Field(
        default=None, description="The HTTP key for writing, and for reading too."
    )
    read_key: SecretStr | None = Field(
        default=None, description="An HTTP key for lists, items and status, but no user's data."
    )

    sources: dict[TopicName, SourceSettings] = Field(
        default={}, description="Your own topics, each with its [mapping](sources.md)."
    )
    feeds: dict[FeedName, FeedSettings] = Field(
        default={},
        max_length=MAX_FEEDS,
        description="Named [lists](feeds.md), each with its source and rules.",
    )

    events: EventSettings = EventSettings()
    signals: SignalSettings = SignalSettings()
    ranking: RankingSettings = RankingSettings()
    experiment: ExperimentSettings = ExperimentSettings()
    training: TrainingSettings = TrainingSettings()
    lists: ListSettings = ListSettings()
    privacy: PrivacySettings = PrivacySettings()
    limits: LimitSettings = LimitSettings()
    http: HttpSettings = HttpSettings()
    monitoring: MonitoringSettings = MonitoringSettings()
    kafka_options: KafkaSettings = KafkaSettings()
    redis_options: RedisSettings = RedisSettings()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)  # `find_settings` alone reads the environment

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        known = self.signals.weights
        topic_events = [self.events.names.get(name, name) for name in self.events.topics.values() if name]
        ranked_events = [name for one in self.rankings() for name in (*one.repeat, *one.goal_events)]
        for name in [*self.events.names.values(), *topic_events, *ranked_events]:
            if name not in known:
                raise ValueError(f"the event {name!r} has no weight in signals.weights")
        for topic, source in self.sources.items():
            if topic in (*self.topics, *self.events.topics):
                raise ValueError(f"sources cannot have {topic!r}, which is our own topic or in events.topics")
            default = [source.names.get(source.event, source.event)] if source.event else []
            for name in [*source.names.values(), *default]:
                if name not in known and name not in self.events.names:
                    raise ValueError(f"the event {name!r} has no weight in signals.weights")
        if sum(feed.cached for feed in self.feeds.values()) > MAX_CACHED_FEEDS:
            raise ValueError(f"at most {MAX_CACHED_FEEDS} feeds can be cached")
        tls = self.redis_options.ca_file or self.redis_options.cert_file or self.redis_options.key_file
        if tls and not (self.redis or "").startswith(("rediss://", "rediss+sentinel://")):
            raise ValueError("the TLS files in redis_options need a rediss:// address")
        return self

    def rankings(self, blended: bool = False) -> Iterator[RankingSettings]:
        """All the ranking settings in use: of each variant and of none, alone and under each feed.

        With `blended`, only of the feeds that a learned blend ranks.
        """
        for variant, ranking in [("", self.ranking), *self.experiment.rankings(self.ranking).items()]:
            yield ranking
            for feed in self.experiment.feeds(variant, self.feeds).values():
                if feed.source == "personal" or not blended:
                    yield feed.ranking_on(ranking)

    @property
    def topics(self) -> Topics:
        return Topics.of(self.namespace)

    @property
    def input_topics(self) -> list[str]:
        own = (topic for namespace in self._namespaces for topic in Topics.of(namespace)[:3])
        return list(dict.fromkeys([*own, *self.events.topics, *self.sources]))

    def target_of(self, topic: str) -> Target:
        """What the records of an input topic become."""
        if topic in self.sources:
            return self.sources[topic].target
        namespace, _, last = topic.rpartition(".")
        if namespace not in self._namespaces:
            return "events"
        return "items" if last == "items" else "users" if last == "users" else "events"

    @property
    def _namespaces(self) -> list[str]:
        return [self.namespace, *self.events.inherit]

    def source_of(self, topic: str) -> SourceSettings:
        """The mapping of a topic of events. `[events]` is the short form for those not in `sources`."""
        return self.sources.get(topic) or SourceSettings(event=self.events.topics.get(topic) or None)

    @property
    def pseudonym_key(self) -> str | None:
        return self.privacy.pseudonym_key.get_secret_value() if self.privacy.pseudonym_key else None

    def stored_id(self, user_id: str) -> str:
        """The name under which Redis knows a user."""
        return pseudonym(user_id, self.pseudonym_key)


def load_settings(
    config: Path | None = None, data_dir: Path | None = None, discover: bool = True
) -> Settings:
    """This process's own settings, without a look at the live ones.

    With `discover`, what is not set comes from the `up` running in the data folder, secrets aside.
    """
    found = find_settings(read_file(config), data_dir)
    return validated(overlay(found.running if discover else {}, found.given))


def find_settings(file: dict[str, Any], data_dir: Path | None) -> Found:
    """As `find`, with every `STREAM_REC_*` variable."""
    try:
        return find(file, data_dir, EnvSettingsSource(Settings)())
    except SettingsError as error:
        raise StreamRecError(f"A STREAM_REC_ variable must hold JSON: {error}") from None


def validated(values: dict[str, Any]) -> Settings:
    try:
        return Settings(**values)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc'])) or 'settings'}: {e['msg']}" for e in error.errors())
        raise StreamRecError(f"Bad settings. {'; '.join(problems)}") from None
