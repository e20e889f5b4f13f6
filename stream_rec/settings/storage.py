"""What Redis holds, and for how long."""

from typing import Any, Literal

from pydantic import Field, SecretStr

from stream_rec.settings.section import Section


class RedisSettings(Section):
    username: str | None = Field(default=None, description="The ACL user, unless it is in the address.")
    password: SecretStr | None = Field(default=None, description="The password, unless it is in the address.")
    sentinel_username: str | None = Field(default=None, description="The ACL user on the Sentinels.")
    sentinel_password: SecretStr | None = Field(default=None, description="The Sentinels' password.")
    ca_file: str | None = Field(
        default=None, description="The certificate authority to trust for `rediss://`."
    )
    cert_file: str | None = Field(default=None, description="A client certificate for `rediss://`.")
    key_file: str | None = Field(default=None, description="The client certificate's private key.")
    timeout_seconds: float = Field(
        default=2, gt=0, description="How long to wait for a connection or an answer."
    )
    shards: int = Field(
        default=16, ge=1, le=1024, description="Hash slots that users are spread over. Fixed at first start."
    )

    def client_options(self) -> dict[str, Any]:
        """These settings as keyword arguments of `Client`."""
        options = {
            "username": self.username,
            "password": self.password and self.password.get_secret_value(),
            "sentinel_username": self.sentinel_username,
            "sentinel_password": self.sentinel_password and self.sentinel_password.get_secret_value(),
            "ssl_ca_certs": self.ca_file,
            "ssl_certfile": self.cert_file,
            "ssl_keyfile": self.key_file,
            "socket_timeout": self.timeout_seconds,
            "socket_connect_timeout": self.timeout_seconds,
        }
        return {name: value for name, value in options.items() if value is not None}


class ListSettings(Section):
    size: int = Field(default=50, ge=1, le=500, description="Items in each cached list.")
    format: Literal["msgpack", "json"] = Field(default="msgpack", description="The encoding of cached lists.")
    ttl_days: float = Field(
        default=30,
        gt=0,
        description="A cached list goes once its user has been away this long, or nothing rewrites it.",
    )
    max_age_seconds: float = Field(
        default=60,
        gt=0,
        description="HTTP ranks again a list that is older than this, by the wall clock or the stream's. "
        "The refresh leaves a younger one alone.",
    )
    refresh_cores: float = Field(
        default=0.25,
        ge=0,
        allow_inf_nan=False,
        description="The CPU that all rank workers together may spend on the lists of users who are away. "
        "0 turns this [refresh](refresh.md) off.",
    )


class PrivacySettings(Section):
    idle_days: float = Field(
        default=180,
        gt=0,
        description="A profile that takes no event for this long, by the wall clock, is deleted.",
    )
    pseudonym_key: SecretStr | None = Field(
        default=None, description="Store users under a hash of their id with this key. Fixed at first start."
    )


class LimitSettings(Section):
    max_items: int = Field(
        default=1_000_000,
        ge=10,
        description="Items a worker keeps, and catalogue entries. A worker drops its coldest items first. A "
        "full catalogue forgets the entries that were deleted or expired the longest ago.",
    )
    max_training_events: int = Field(
        default=50_000_000,
        ge=1,
        le=2_000_000_000,
        description="Past this many events, the item vectors are learned from a sample of users.",
    )
    max_sample_events: int = Field(
        default=10_000_000,
        ge=1,
        description="Past this many, so are the blends, the tables of `together` and `again`, and the "
        "classic methods. These take several times the memory for each event.",
    )
    max_delta_megabytes: float = Field(
        default=512,
        gt=0,
        description="Ingest pauses when this much is waiting to be folded into a checkpoint.",
    )
