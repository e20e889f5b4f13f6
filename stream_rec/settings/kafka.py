"""How to reach Kafka, and how topics and the consumer group are set up."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, FilePath, SecretStr, model_validator

from stream_rec.settings.section import Section


class KafkaSettings(Section):
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        default="PLAINTEXT", description="Whether connections use TLS (`SSL`), SASL, or both (`SASL_SSL`)."
    )
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = Field(
        default="PLAIN", description="The SASL mechanism."
    )
    sasl_username: str | None = Field(default=None, description="The SASL user.")
    sasl_password: SecretStr | None = Field(default=None, description="The SASL password.")
    oauth_token_url: str | None = Field(
        default=None,
        pattern=r"^https?://[^@\s]+$",
        description="For `OAUTHBEARER`: the endpoint that grants tokens for client credentials.",
    )
    oauth_client_id: str | None = Field(default=None, description="The client's id at that endpoint.")
    oauth_client_secret: SecretStr | None = Field(default=None, description="The client's secret.")
    oauth_scope: str | None = Field(default=None, description="The scope to ask for.")
    oauth_callback: str | None = Field(
        default=None,
        pattern=r"^[\w.]+:[\w.]+$",
        description="Instead of an endpoint: `module:function`, which returns a token and its expiry "
        "in epoch seconds.",
    )
    oauth_extensions: dict[str, str] = Field(
        default={}, description="SASL extensions to send with the token, such as `logicalCluster`."
    )
    ssl_ca_file: Path | None = Field(
        default=None, description="PEM file of the authorities to trust. Unset: the system's."
    )
    ssl_cert_file: Path | None = Field(default=None, description="PEM file of the client's certificate.")
    ssl_key_file: Path | None = Field(default=None, description="PEM file of the client's private key.")
    ssl_key_password: SecretStr | None = Field(default=None, description="The password of that key.")

    schema_registry: str | None = Field(
        default=None,
        pattern=r"^https?://[^@\s]+$",
        description="The URL of a schema registry, for [Avro, Protobuf and JSON Schema](sources.md#schemas).",
    )
    schema_registry_username: str | None = Field(default=None, description="The registry's user or API key.")
    schema_registry_password: SecretStr | None = Field(default=None, description="Its password or secret.")
    schema_registry_ca_file: FilePath | None = Field(
        default=None, description="PEM file of the authorities to trust for the registry."
    )

    create_topics: bool = Field(
        default=True,
        description="Create missing topics at start, and lengthen a retention that is too short. "
        "Off: a missing topic is an error, and no topic is changed.",
    )
    partitions: int = Field(
        default=4,
        ge=1,
        le=1024,
        description="Partitions of a newly created events topic: the most ingest workers that can share it.",
    )
    replication: int | None = Field(
        default=None,
        ge=1,
        description="Replicas of each newly created topic. Unset: 3, or as many as there are brokers.",
    )
    session_timeout_seconds: float | None = Field(
        default=None,
        ge=2,
        le=300,
        description="Seconds before a silent ingest worker's partitions move. "
        "Unset: 10, or 4 on the embedded broker.",
    )
    stall_seconds: float = Field(
        default=30.0,
        ge=5,
        description="Seconds without progress, while Kafka and Redis answer, before ingest ends itself. "
        "`up` restarts any worker that is silent for twice as long.",
    )
    timeout_seconds: float = Field(
        default=10.0,
        gt=0,
        le=300,
        description="Seconds a sender waits for Kafka, or for ingest to move, before it reports an error.",
    )
    batch_records: int = Field(
        default=20_000, ge=1, description="Records at which ingest stops fetching and applies what it has."
    )

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def uses_oauth(self) -> bool:
        return self.uses_sasl and self.sasl_mechanism == "OAUTHBEARER"

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @model_validator(mode="after")
    def _check_oauth(self) -> Self:
        client = [self.oauth_token_url, self.oauth_client_id, self.oauth_client_secret]
        if not self.uses_oauth:
            if any(value for name, value in self if name.startswith("oauth_")):
                raise ValueError("oauth_* needs sasl_mechanism OAUTHBEARER, with SASL_SSL or SASL_PLAINTEXT")
        elif self.sasl_username or self.sasl_password:
            raise ValueError("OAUTHBEARER takes no sasl_username or sasl_password")
        elif any([*client, self.oauth_scope]) if self.oauth_callback else not all(client):
            raise ValueError(
                "OAUTHBEARER needs either oauth_callback, "
                "or oauth_token_url with oauth_client_id and oauth_client_secret"
            )
        return self

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        """Refuse credentials that the protocol would ignore, which would leave traffic unprotected."""
        if self.uses_sasl and not self.uses_oauth and not (self.sasl_username and self.sasl_password):
            raise ValueError(f"{self.security_protocol} needs sasl_username and sasl_password")
        if not self.uses_sasl and (self.sasl_username or self.sasl_password):
            raise ValueError(
                "sasl_username and sasl_password need security_protocol SASL_SSL or SASL_PLAINTEXT"
            )
        files = [file for file in (self.ssl_ca_file, self.ssl_cert_file, self.ssl_key_file) if file]
        if files and not self.uses_tls:
            raise ValueError("the ssl_* files need security_protocol SSL or SASL_SSL")
        if bool(self.ssl_cert_file) != bool(self.ssl_key_file):
            raise ValueError("ssl_cert_file and ssl_key_file go together")
        for file in files:
            if not file.is_file():
                raise ValueError(f"{file} is not a file")
        return self
