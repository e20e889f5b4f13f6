"""Connection options for confluent-kafka clients, and their failures."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException

from stream_rec.errors import StreamRecError
from stream_rec.kafka.tokens import tokens
from stream_rec.settings import Settings

Client = TypeVar("Client")

DENIALS = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
}


class KafkaUnavailable(StreamRecError):
    """Kafka did not answer, or did not take what was sent. Trying again later may work."""


class KafkaDenied(KafkaUnavailable):
    """Kafka's ACLs do not allow it. Trying again works only once someone has granted the right."""


class ConnectionErrors:
    """Remembers why a client last failed to connect, because its requests only report a timeout."""

    def __init__(self, settings: Settings) -> None:
        self._servers, self._tokens = servers(settings), tokens(settings.kafka_options)
        self._last = ""
        self._noted_at = 0.0

    def note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last, self._noted_at = error.str(), time.monotonic()

    def unavailable(self, action: str, error: KafkaError) -> KafkaUnavailable:
        failure = f"Kafka at {self._servers}: could not {action}. {error.str()}"
        if error.code() in DENIALS:
            return KafkaDenied(f"{failure}. Grant this user that right.")
        if self._tokens and self._tokens.failure:
            return KafkaUnavailable(f"{failure} ({self._tokens.failure})")
        cause = f" ({self._last})" if self._last and time.monotonic() - self._noted_at < 60 else ""
        return KafkaUnavailable(failure + cause)


def servers(settings: Settings) -> str:
    if not settings.kafka:
        raise StreamRecError("No Kafka address. Start `stream-rec up`, or set STREAM_REC_KAFKA.")
    return settings.kafka


def client_config(settings: Settings, errors: ConnectionErrors | None = None) -> dict[str, Any]:
    """The configuration that every confluent-kafka client starts from."""
    options = settings.kafka_options
    source = tokens(options)
    if source and not source.usable():
        raise KafkaUnavailable(f"Cannot log in to Kafka: {source.failure}")
    config = {
        "bootstrap.servers": servers(settings),
        "error_cb": errors and errors.note,
        "client.id": "stream-rec",
        "security.protocol": options.security_protocol,
        "sasl.mechanism": options.sasl_mechanism if options.uses_sasl else None,
        "sasl.username": options.sasl_username,
        "sasl.password": options.sasl_password and options.sasl_password.get_secret_value(),
        "oauth_cb": source and (lambda _: (*source.current(), "", dict(options.oauth_extensions))),
        "ssl.ca.location": options.ssl_ca_file and str(options.ssl_ca_file),
        "ssl.certificate.location": options.ssl_cert_file and str(options.ssl_cert_file),
        "ssl.key.location": options.ssl_key_file and str(options.ssl_key_file),
        "ssl.key.password": options.ssl_key_password and options.ssl_key_password.get_secret_value(),
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "reconnect.backoff.max.ms": 1000,
        # By default a client would learn only every five minutes that a silent broker leads nothing now.
        "topic.metadata.refresh.interval.ms": 3000,
        "socket.nagle.disable": True,
        # Failures are raised with their cause, so the library's own line for each retry is only noise.
        "log_level": 2,
    }
    return {name: value for name, value in config.items() if value is not None}


def new_client(
    kind: Callable[[dict[str, Any]], Client],
    settings: Settings,
    errors: ConnectionErrors | None = None,
    config: dict[str, Any] | None = None,
) -> Client:
    """A confluent-kafka client of this class, with `config` added to the usual configuration."""
    try:
        return kind(client_config(settings, errors) | (config or {}))
    except KafkaException as error:
        raise StreamRecError(f"Cannot use kafka_options: {error.args[0].str()}") from None


def reader(settings: Settings, when_out_of_range: str, committed: bool = True) -> Consumer:
    """A consumer for partitions assigned by hand. It commits nothing, and reports reaching an end."""
    config = {
        # The library wants a group and looks up its coordinator, though it never joins. Naming the
        # group of the ingest workers saves granting rights on a second one.
        "group.id": group_id(settings),
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": when_out_of_range,
        "isolation.level": "read_committed" if committed else "read_uncommitted",
        "fetch.wait.max.ms": 200,
    }
    return new_client(Consumer, settings, config=config)


def group_id(settings: Settings) -> str:
    return f"{settings.namespace}.ingest"
